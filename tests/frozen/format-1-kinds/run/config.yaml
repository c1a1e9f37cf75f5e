data:
  path: generated
  source_lang: en
  target_lang: xx
  hub_config:
  columns:
  max_pairs: 300
  max_ratio: 2.0
  joins: 0.0
  length_unit:
  tokenizer: {kind: words, size: 4000}
  held_out:
    buckets: [15]
    test: 8
    validation: 2
  cache: cache
model:
  width: 8
  embedding: 6
  encoder: {name: lstm}
  attention: none
  attention_size:
  position_prior: true
  input_feeding: false
  decoder: lstm
  decoder_size:
  decoder_init: uniform
  maxout:
  dropout: 0.0
train:
  steps: 100
  batch_tokens: 200
  batch_sentences:
  max_length: 15
  curriculum: {start: 14, until: 0.85, short_bias: 1.0}
  sampled_softmax:
  optimizer: adamw
  learning_rate: 0.03
  warmup_steps: 3
  decay_share: 0.4
  weight_decay: 0.01
  clip_norm: 1.0
  validate_every: 90
  accelerator: cpu
  precision: auto
  devices: 1
  num_nodes: 1
  workers: 1
  threads: 1
  checkpoint_seconds: 60.0
models:
  lstm: {dropout: 0.1}
  lstm-fed:
    encoder: {name: lstm, layers: 2}
    attention: dot
    input_feeding: true
    dropout: 0.1
  gru:
    encoder: {name: gru}
    attention: additive
    input_feeding: true
    decoder: gru
    decoder_size: 6
    maxout: 4
    train: {optimizer: adadelta, learning_rate: 1.0}
  mean:
    encoder: {name: mean}
    decoder: gru
  conv:
    encoder: {name: conv, layers: 1}
    attention: dot
    position_prior: false
    decoder: gru
  transformer:
    encoder: {name: transformer, layers: 1, heads: 2}
    attention: additive
    train:
      sampled_softmax: {negatives: 5, until: 0.85}
  scan:
    encoder: {name: scan, layers: 1}
    input_feeding: true
  own:
    encoder: {name: slots.py:Slots, kernel: 3}
    attention: dot
evaluate:
  buckets: [15]
  short:
  long:
  resamples: 20
  tokenize:
  split: test
  beam: 2
  length_penalty: 1.0
  batch_size: 64
  known_words: false
  examples: []
  other_tests: {}
studies: []
seeds: [1]
provenance:
  format: 1
  versions: {python: 3.11.7, onevector: 0.1.0, torch: 2.13.0+cpu, lightning: 2.6.6, sentencepiece: 0.2.3, 
      sacrebleu: 2.6.0, numpy: 2.4.6}
  device: cpu
  data:
    fingerprint: 82550efc3e3fe133
    splits:
      train: {origin: the generated language, pairs: 290, shortest: 5, median: 32, longest: 60}
      validation: {origin: carved from train, pairs: 2, shortest: 8, median: 10, longest: 12}
      test: {origin: carved from train, pairs: 8, shortest: 7, median: 8, longest: 15}
    joins: 0
    dropped: {a source that is held out: 10}
    warnings: []
