data:
  path: data/europarl-en-fr
  task: translate
  files: null
  source_lang: en
  target_lang: fr
  hub_config: null
  revision: null
  max_unpacked_gb: null
  columns: null
  check: true
  max_pairs: 200000
  max_ratio: 2.0
  drop_overlap: true
  joins: 0.0
  length_unit: null
  tokenizer:
    kind: sentencepiece
    size: 4000
    character_coverage: 0.9999
    keep_latin: true
    byte_fallback: true
  held_out:
    buckets: [10, 20, 30, 40, 50, 60, 70, 80]
    test: 150
    validation: 25
  cache: data/prepared
model:
  width: 192
  embedding: 192
  encoder:
    name: lstm
  summary_size: null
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
  steps: 1600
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
  label_smoothing: 0.0
  optimizer: adamw
  learning_rate: 0.003
  warmup_steps: 150
  decay_share: 0.5
  weight_decay: 0.01
  clip_norm: 1.0
  validate_every: 400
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
  fixed-8:
    memory:
      name: fixed
      slots: 8
  attention: {}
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
  - The Council has not answered our question about fishing.
  - The Commission promised us last year that it would publish the results of its study on road safety, but we are still waiting, and the number of accidents in our cities continues to rise.
  other_tests: {}
  systems: {}
studies: []
report:
  title: The bottleneck in ten minutes
  question: How much do eight slots and full attention lose as real sentences grow?
  lead: bleu-by-length
seeds: [1]
provenance:
  format: 4
  command:
  - europarl-quick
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
    fingerprint: 943ded25e88aff9b
    splits:
      train:
        origin: train-00000-of-00006.parquet and 5 more files
        pairs: 198190
        shortest: 1
        median: 22
        longest: 333
      validation:
        origin: held out from train
        pairs: 200
        shortest: 3
        median: 40
        longest: 80
      test:
        origin: held out from train
        pairs: 1200
        shortest: 2
        median: 40
        longest: 80
    joins: 0
    dropped:
      sides of very unequal length (data.max_ratio): 405
      over 10,000 characters or 1,024 tokens: 1
      a source that is held out: 1404
    reading:
      Read as train: train-00000-of-00006.parquet, train-00001-of-00006.parquet, train-00002-of-00006.parquet, train-00003-of-00006.parquet, train-00004-of-00006.parquet, train-00005-of-00006.parquet
      Columns: column 1 (translation.en) is read as 'en' and column 2 (translation.fr) is read as 'fr'
    warnings: []
