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
  width: 128
  embedding: 48
  encoder:
    name: lstm
  summary_size: null
  memory:
    name: full
  attention: none
  attention_size: null
  position_prior: false
  input_feeding: false
  decoder: lstm
  decoder_size: null
  decoder_init: uniform
  maxout: null
  dropout: 0.0
train:
  steps: 1500
  batch_tokens: 600
  batch_sentences: null
  max_length: 80
  curriculum:
    start: 10
    until: 0.85
    short_bias: 1.0
  even_lengths: false
  sampled_softmax: null
  label_smoothing: 0.0
  optimizer: adamw
  learning_rate: 0.003
  warmup_steps: 50
  decay_share: 0.4
  weight_decay: 0.01
  clip_norm: 1.0
  validate_every: 250
  init_from: null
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
  lstm:
    encoder:
      name: lstm
      directions: 1
      layers: 2
  gru:
    encoder:
      name: gru
      directions: 1
      layers: 2
  transformer:
    encoder:
      name: transformer
      layers: 2
  scan:
    encoder:
      name: scan
      layers: 2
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
studies:
- cost
report:
  title: The price of recurrence
  question: What does recurrence cost, and what does it gain?
  lead: cost
seeds: [1]
provenance:
  format: 4
  command:
  - cost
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
    fingerprint: 9b238e45bb42f02e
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
