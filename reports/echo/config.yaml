data:
  path: data/mixed/echo
  task: echo
  files: null
  source_lang: en
  target_lang: fr
  hub_config: null
  revision: null
  max_unpacked_gb: null
  columns: null
  check: true
  max_pairs: null
  max_ratio: 2.0
  drop_overlap: false
  joins: 0.0
  length_unit: null
  tokenizer:
    kind: sentencepiece
    size: 4000
    character_coverage: 0.9999
    keep_latin: true
    byte_fallback: false
  held_out:
    buckets: [5, 10, 15, 20, 30, 40, 50, 60]
    test: 400
    validation: 50
  cache: data/prepared
model:
  width: 256
  embedding: 128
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
  dropout: 0.0
train:
  steps: 20000
  batch_tokens: 2000
  batch_sentences: null
  max_length: 60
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
  validate_every: 1000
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
  single-vector: {}
  attention:
    attention: dot
evaluate:
  buckets: [5, 10, 15, 20, 30, 40, 50, 60]
  short: [1, 10]
  long: [41, 60]
  resamples: 1000
  tokenize: null
  split: test
  beam: 5
  length_penalty: 1.0
  batch_size: 64
  approximate: false
  known_words: false
  examples:
  - Anna has 3 cats.
  - The last bus to Leeds leaves at 11:40 tonight.
  - My sister bought a red bicycle on Monday and rode it to the lake.
  - Our neighbours painted their kitchen yellow last spring, but their children hated the colour so much that they painted it white again in the autumn.
  - When the storm reached the island on Friday, the ferry stayed in the harbour, the school closed at noon, and the only doctor had to walk six miles through the rain to visit an old fisherman who had broken his arm.
  other_tests: {}
  systems: {}
studies: []
report:
  title: The bottleneck in plain English
  question: How long a sentence can one vector hold? (Repeating is easier than translating, so it breaks later.)
  lead: null
seeds: [1]
provenance:
  format: 4
  command:
  - echo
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
    fingerprint: b74bafde58b01e2a
    splits:
      train:
        origin: train.txt
        pairs: 946812
        shortest: 1
        median: 9
        longest: 469
      validation:
        origin: validation.txt
        pairs: 1400
        shortest: 1
        median: 7
        longest: 60
      test:
        origin: test.txt
        pairs: 3200
        shortest: 1
        median: 20
        longest: 60
    joins: 0
    dropped:
      over 10,000 characters or 1,024 tokens: 1
    reading:
      Read as train: train.txt
      Read as validation: validation.txt
      Read as test: test.txt
    warnings:
    - The vocabulary lacks 51 rare characters of the training text, such as U+00AD Ε ʼ Τ Α Ν Ο − • ―. They become ⁇ in 784 places, and in 1 of 3,200 test references. A new vocabulary keeps them with data.tokenizer.byte_fallback=true.
