data:
  path: data/europarl-en-fr
  files:
  source_lang: en
  target_lang: fr
  hub_config:
  columns:
  max_pairs:
  max_ratio: 2.0
  joins: 0.03
  length_unit:
  tokenizer: {kind: sentencepiece, size: 8000, character_coverage: 0.9999}
  held_out:
    buckets: [10, 20, 30, 40, 50, 60, 70, 80]
    test: 400
    validation: 100
  cache: data/prepared
model:
  width: 256
  embedding: 192
  encoder: {name: lstm}
  memory: {name: full}
  attention: dot
  attention_size:
  position_prior: true
  input_feeding: false
  decoder: lstm
  decoder_size:
  decoder_init: uniform
  maxout:
  dropout: 0.0
train:
  steps: 2500
  batch_tokens: 2000
  batch_sentences:
  max_length: 80
  curriculum: {start: 14, until: 0.55, short_bias: 0.5}
  sampled_softmax: {negatives: 512, until: 0.93}
  optimizer: adamw
  learning_rate: 0.0025
  warmup_steps: 150
  decay_share: 0.5
  weight_decay: 0.01
  clip_norm: 1.0
  validate_every: 500
  init_from:
  accelerator: auto
  precision: auto
  fast_path: true
  devices: 1
  num_nodes: 1
  workers:
  threads:
  checkpoint_seconds: 60.0
  timeout_seconds: 600.0
models:
  single-vector: {attention: none}
  fixed-4:
    memory: {name: fixed, slots: 4}
  fixed-8:
    memory: {name: fixed, slots: 8}
  fixed-16:
    memory: {name: fixed, slots: 16}
  fixed-32:
    memory: {name: fixed, slots: 32}
  growing-4:
    memory: {name: growing, stride: 4}
  growing-2:
    memory: {name: growing, stride: 2}
  attention: {}
  attention-no-prior: {position_prior: false}
  attention-early:
    train: {steps: 400}
evaluate:
  buckets: [10, 20, 30, 40, 50, 60, 70, 80]
  short: [1, 20]
  long: [51, 80]
  resamples: 1000
  tokenize:
  split: test
  beam: 5
  length_penalty: 1.25
  batch_size: 64
  approximate: false
  known_words: false
  examples: [The Council has not answered our question about fishing., 'If we want our citizens to trust the European
      institutions, we must explain clearly how their money is spent, who takes the decisions and why some countries
      receive more support than others for their schools, their hospitals and their railways, even in difficult
      times.']
  other_tests: {}
  systems: {}
studies: [joined, loss]
report:
  title: Fixed and growing memories
  question: Does a memory that grows with the sentence lose less than one of a fixed size?
  lead: memory
seeds: [1]
provenance:
  format: 2
  versions: {python: 3.11.7, onevector: 0.1.0, torch: 2.13.0+cpu, lightning: 2.6.6, sentencepiece: 0.2.3, 
      sacrebleu: 2.6.0, numpy: 2.4.6}
  device: cpu
  precision: 32-true
  data:
    fingerprint: c9bb1b1e487bb0f5
    splits:
      train: {origin: train-00000-of-00006.parquet and 5 more files, pairs: 612679, shortest: 1, median: 23, 
          longest: 469}
      validation: {origin: held out from train, pairs: 800, shortest: 1, median: 40, longest: 80}
      test: {origin: held out from train, pairs: 3200, shortest: 1, median: 40, longest: 80}
    joins: 17877
    dropped: {sides of very unequal length (data.max_ratio): 1178, 'over 10,000 characters or 1,024 tokens': 2,
      a source that is held out: 4018}
    reading: {Read as train: 'train-00000-of-00006.parquet, train-00001-of-00006.parquet, train-00002-of-00006.parquet,
        train-00003-of-00006.parquet, train-00004-of-00006.parquet, train-00005-of-00006.parquet', Columns: 
        column 1 (translation.en) is read as 'en' and column 2 (translation.fr) is read as 'fr'}
    warnings: ['The vocabulary lacks 173 rare characters of the training text, such as ë ü í ó ä [ ] � ° +. They
        become ⁇ in 18,533 places, and in 62 of 3,200 test references. To keep them, set data.tokenizer.character_coverage=1.']
