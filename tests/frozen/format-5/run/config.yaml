data:
  path: generated
  task: translate
  files: null
  source_lang: en
  target_lang: xx
  hub_config: null
  revision: null
  max_unpacked_gb: null
  columns: null
  check: true
  max_pairs: 400
  max_ratio: 2.0
  drop_overlap: true
  drop_suspects: true
  joins: 0.05
  length_unit: null
  tokenizer:
    kind: sentencepiece
    size: 120
    character_coverage: 0.9999
    keep_latin: true
    byte_fallback: true
  held_out:
    buckets: [15, 60]
    test: 16
    validation: 2
  cache: cache
model:
  width: 8
  embedding: 8
  encoder:
    name: lstm
  summary_size: null
  memory:
    name: full
  attention: none
  attention_size: null
  position_prior: true
  input_feeding: false
  decoder: lstm
  decoder_size: null
  decoder_init: uniform
  maxout: null
  mixers: null
  expansion: 4
  dropout: 0.0
train:
  steps: 150
  batch_tokens: 200
  batch_sentences: null
  max_length: 80
  curriculum:
    start: 14
    until: 0.85
    short_bias: 1.0
  even_lengths: false
  sampled_softmax: null
  label_smoothing: 0.1
  optimizer: adamw
  learning_rate: 0.02
  warmup_steps: 3
  decay_share: 0.4
  weight_decay: 0.01
  clip_norm: 1.0
  validate_every: 145
  init_from: null
  callbacks: []
  loggers: []
  accelerator: cpu
  precision: auto
  fast_path: true
  devices: 1
  num_nodes: 1
  workers: null
  threads: 1
  checkpoint_seconds: 60.0
  timeout_seconds: 600.0
models:
  attention:
    encoder:
      name: transformer
      layers: 1
      heads: 2
      dropout: 0.1
    attention: dot
evaluate:
  buckets: [20, 60]
  short: null
  long: null
  resamples: 50
  tokenize: null
  split: test
  beam: 2
  length_penalty: 1.0
  batch_size: 64
  approximate: false
  known_words: false
  examples:
  - the dog sees one cat
  other_tests: {}
  systems: {}
  prompts: {}
studies:
- joined
- loss
- probe
- path
- cost
- speed
report:
  title: null
  question: null
  lead: null
  control: null
  see_also: {}
seeds: [1]
provenance:
  format: 5
  command: []
  versions:
    python: 3.11.7
    onevector: 0.1.0
    torch: 2.13.0+cpu
    lightning: 2.6.6
    sentencepiece: 0.2.3
    sacrebleu: 2.6.0
    numpy: 2.4.6
  device: cpu
  precision: 32-true
  working_folder: ..
  data:
    fingerprint: 350fa83fe21d2b0d
    splits:
      train:
        origin: the generated language
        pairs: 382
        shortest: 5
        median: 31
        longest: 60
      validation:
        origin: held out from train
        pairs: 4
        shortest: 7
        median: 17
        longest: 44
      test:
        origin: held out from train
        pairs: 32
        shortest: 6
        median: 16
        longest: 54
    joins: 18
    dropped:
      a source that is held out: 36
    reading: {}
    warnings: []
