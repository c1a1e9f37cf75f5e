data:
  path: data/europarl-en-fr
  task: translate
  files: null
  source_lang: en
  target_lang: fr
  hub_config: null
  columns: null
  check: true
  max_pairs: null
  max_ratio: 2.0
  joins: 0.03
  length_unit: null
  tokenizer:
    kind: sentencepiece
    size: 8000
    character_coverage: 0.9999
    keep_latin: true
  held_out:
    buckets: [10, 20, 30, 40, 50, 60, 70, 80]
    test: 400
    validation: 100
  cache: data/prepared
model:
  width: 256
  embedding: 192
  encoder:
    name: lstm
  summary_size: 0
  memory:
    name: full
  attention: dot
  attention_size: null
  position_prior: true
  input_feeding: false
  decoder: lstm
  decoder_size: null
  decoder_init: uniform
  maxout: null
  dropout: 0.0
train:
  steps: 2500
  batch_tokens: 2000
  batch_sentences: null
  max_length: 80
  curriculum:
    start: 14
    until: 0.55
    short_bias: 0.5
  even_lengths: false
  sampled_softmax:
    negatives: 512
    until: 0.93
  optimizer: adamw
  learning_rate: 0.0025
  warmup_steps: 150
  decay_share: 0.5
  weight_decay: 0.01
  clip_norm: 1.0
  validate_every: 500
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
  single-vector:
    summary_size: 256
    attention: none
  means-4x256:
    memory:
      name: fixed
      slots: 4
    seeds: [1, 2]
  means-16x256:
    memory:
      name: fixed
      slots: 16
  means-64x256:
    memory:
      name: fixed
      slots: 64
  narrow-16x16:
    memory:
      name: fixed
      slots: 16
      size: 16
  narrow-32x32:
    memory:
      name: fixed
      slots: 32
      size: 32
    seeds: [1, 2]
  narrow-64x64:
    memory:
      name: fixed
      slots: 64
      size: 64
  narrow-128x128:
    memory:
      name: fixed
      slots: 128
      size: 128
  queries-16x16:
    memory:
      name: queries
      slots: 16
      size: 16
  queries-32x32:
    memory:
      name: queries
      slots: 32
      size: 32
    seeds: [1, 2]
  queries-64x64:
    memory:
      name: queries
      slots: 64
      size: 64
  queries-128x128:
    memory:
      name: queries
      slots: 128
      size: 128
  matrix-16x16:
    memory:
      name: matrix
      keys: 16
      values: 16
    attention: linear
  matrix-32x32:
    memory:
      name: matrix
      keys: 32
      values: 32
    attention: linear
    seeds: [1, 2]
  matrix-64x64:
    memory:
      name: matrix
      keys: 64
      values: 64
    attention: linear
  matrix-128x128:
    memory:
      name: matrix
      keys: 128
      values: 128
    attention: linear
  attention: {}
  attention-narrow:
    memory:
      name: growing
      stride: 1
      size: 32
  narrow-16x64:
    memory:
      name: fixed
      slots: 16
      size: 64
  narrow-64x16:
    memory:
      name: fixed
      slots: 64
      size: 16
  content-16x256:
    memory:
      name: queries
      slots: 16
      by_position: false
  means-16x256-even:
    memory:
      name: fixed
      slots: 16
    train:
      even_lengths: true
  transformer-vector:
    encoder:
      name: transformer
    summary_size: 256
    attention: none
    decoder: transformer
  transformer:
    encoder:
      name: transformer
    decoder: transformer
evaluate:
  buckets: [10, 20, 30, 40, 50, 60, 70, 80]
  short: [1, 20]
  long: [51, 80]
  resamples: 1000
  tokenize: null
  split: test
  beam: 5
  length_penalty: 1.25
  batch_size: 64
  approximate: false
  known_words: false
  examples:
  - The Commission promised us last year that it would publish the results of its study on road safety, but we are still waiting, and the number of accidents in our cities continues to rise.
  other_tests: {}
  systems: {}
studies:
- speed
report:
  title: What a fixed state costs
  question: How well can a decoder translate from a given number of numbers, and does it matter how they are laid out?
  lead: sizes
seeds: [1]
provenance:
  format: 3
  command:
  - sizes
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
    fingerprint: 216ccd2d43712b5b
    splits:
      train:
        origin: train-00000-of-00006.parquet and 5 more files
        pairs: 612681
        shortest: 1
        median: 23
        longest: 469
      validation:
        origin: held out from train
        pairs: 800
        shortest: 1
        median: 40
        longest: 80
      test:
        origin: held out from train
        pairs: 3200
        shortest: 1
        median: 40
        longest: 80
    joins: 17876
    dropped:
      sides of very unequal length (data.max_ratio): 1175
      over 10,000 characters or 1,024 tokens: 2
      a source that is held out: 4018
    reading:
      Read as train: train-00000-of-00006.parquet, train-00001-of-00006.parquet, train-00002-of-00006.parquet, train-00003-of-00006.parquet, train-00004-of-00006.parquet, train-00005-of-00006.parquet
      Columns: column 1 (translation.en) is read as 'en' and column 2 (translation.fr) is read as 'fr'
    warnings:
    - The vocabulary lacks 55 rare characters of the training text, such as � U+00AD Ε • Α Τ Ο Ν − Ι. They become ⁇ in 1,690 places, and in 5 of 3,200 test references. To keep them, set data.tokenizer.character_coverage=1.
