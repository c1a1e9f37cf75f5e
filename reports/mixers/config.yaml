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
  max_pairs: null
  max_ratio: 2.0
  drop_overlap: true
  drop_suspects: true
  joins: 0.0
  length_unit: null
  tokenizer:
    kind: words
    size: 4000
    character_coverage: 0.9999
    keep_latin: true
    byte_fallback: true
  held_out:
    buckets: [10, 20, 30, 40, 50, 60]
    test: 200
    validation: 30
  cache: data/prepared
model:
  width: 64
  embedding: 64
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
  steps: 2500
  batch_tokens: 1500
  batch_sentences: null
  max_length: 80
  curriculum:
    start: 10
    until: 0.85
    short_bias: 1.0
  even_lengths: false
  sampled_softmax: null
  label_smoothing: 0.0
  optimizer: muon
  learning_rate: 0.005
  warmup_steps: 50
  decay_share: 0.4
  weight_decay: 0.01
  clip_norm: 1.0
  validate_every: 250
  init_from: null
  callbacks: []
  loggers: []
  accelerator: auto
  precision: auto
  fast_path: true
  devices: 1
  num_nodes: 1
  workers: null
  threads: null
  checkpoint_seconds: 60.0
  timeout_seconds: 600.0
models:
  transformer:
    mixers:
    - name: attention
    - name: attention
  mamba2:
    mixers:
    - name: mamba2
    - name: mamba2
  delta:
    mixers:
    - name: gated-delta
    - name: gated-delta
  window:
    mixers:
    - name: window
    - name: window
  delta+attention:
    mixers:
    - name: gated-delta
    - name: attention
  delta+window:
    mixers:
    - name: gated-delta
    - name: window
evaluate:
  buckets: [10, 20, 30, 40, 50, 60]
  short: [1, 20]
  long: [41, 60]
  resamples: 1000
  tokenize: null
  split: test
  beam: 5
  length_penalty: 1.0
  batch_size: 64
  approximate: false
  known_words: false
  examples: null
  other_tests: {}
  systems: {}
  prompts: {}
studies:
- cost
report:
  title: The bottleneck in today's models
  question: How much does a model with a state of fixed size lose as sentences grow?
  lead: null
  control: transformer
  see_also: {}
seeds: [1, 2]
provenance:
  format: 5
  command:
  - mixers
  - studies=[cost]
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
  working_folder: ../..
  data:
    fingerprint: 96b8af0bec3a299f
    splits:
      train:
        origin: the generated language
        pairs: 98620
        shortest: 5
        median: 31
        longest: 60
      validation:
        origin: held out from train
        pairs: 180
        shortest: 5
        median: 30
        longest: 60
      test:
        origin: held out from train
        pairs: 1200
        shortest: 5
        median: 30
        longest: 60
    joins: 0
    dropped:
      a source that is held out: 1380
    reading: {}
    warnings: []
