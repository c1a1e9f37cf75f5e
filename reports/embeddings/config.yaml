data:
  path: data/europarl-en-fr
  task: echo
  files: null
  source_lang: en
  target_lang: fr
  hub_config: null
  revision: null
  max_unpacked_gb: null
  columns: null
  check: true
  max_pairs: 180000
  max_ratio: 2.0
  drop_overlap: true
  drop_suspects: false
  joins: 0.0
  length_unit: null
  tokenizer:
    kind: sentencepiece
    size: 4000
    character_coverage: 0.9999
    keep_latin: true
    byte_fallback: true
  held_out:
    buckets: [5, 10, 15, 20, 30, 40]
    test: 300
    validation: 50
  cache: data/prepared
model:
  width: 384
  embedding: 192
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
  decoder_size: 256
  decoder_init: uniform
  maxout: null
  mixers: null
  expansion: 4
  dropout: 0.0
train:
  steps: 6000
  batch_tokens: 2000
  batch_sentences: null
  max_length: 40
  curriculum:
    start: 14
    until: 0.6
    short_bias: 1.0
  even_lengths: false
  sampled_softmax:
    negatives: 512
    until: 0.9
  label_smoothing: 0.0
  optimizer: adamw
  learning_rate: 0.0025
  warmup_steps: 150
  decay_share: 0.5
  weight_decay: 0.01
  clip_norm: 1.0
  validate_every: 500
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
  minilm:
    encoder:
      name: pretrained
      model: sentence-transformers/all-MiniLM-L6-v2
  e5:
    encoder:
      name: pretrained
      model: intfloat/e5-small-v2
      prompt: 'query: '
  lstm: {}
  bag-of-words:
    encoder:
      name: mean
  minilm-tokens:
    encoder:
      name: pretrained
      model: sentence-transformers/all-MiniLM-L6-v2
    attention: dot
    train:
      steps: 2000
evaluate:
  buckets: [5, 10, 15, 20, 30, 40]
  short: [1, 10]
  long: [21, 40]
  resamples: 1000
  tokenize: null
  split: test
  beam: 5
  length_penalty: 1.0
  batch_size: 64
  approximate: false
  known_words: false
  examples:
  - Mr Weber spoke for 3 minutes.
  - The Commission will send EUR 40 million to Portugal before June.
  - I voted for this report because it gives young people in Greece and Spain a better chance of finding work close to their homes.
  other_tests: {}
  systems: {}
  prompts: {}
studies: []
report:
  title: What a sentence embedding keeps
  question: How much of a sentence can be read back from its embedding, by length?
  lead: names
  control: null
  see_also: {}
seeds: [1]
provenance:
  format: 5
  command:
  - embeddings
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
    fingerprint: d0ed08ccca4b4360
    splits:
      train:
        origin: train-00000-of-00006.parquet and 5 more files
        pairs: 177727
        shortest: 1
        median: 22
        longest: 333
      validation:
        origin: held out from train
        pairs: 300
        shortest: 1
        median: 15
        longest: 40
      test:
        origin: held out from train
        pairs: 1800
        shortest: 1
        median: 15
        longest: 40
    joins: 0
    dropped:
      over 10,000 characters or 1,024 tokens: 1
      a source that is held out: 2272
    reading:
      Read as train: train-00000-of-00006.parquet, train-00001-of-00006.parquet, train-00002-of-00006.parquet, train-00003-of-00006.parquet, train-00004-of-00006.parquet, train-00005-of-00006.parquet
      Columns: column 1 (translation.en) is read as 'en'
    warnings: []
