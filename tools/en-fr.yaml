# The shipped English-French pair: europarl-reference with one seed and more steps, on what mix_corpora.py writes.
data:
  path: data/mixed/en-fr
  source_lang: en
  target_lang: fr
  joins: 0.03
  tokenizer: {size: 8000}
model:
  width: 320
  embedding: 192
  position_prior: true
models:
  single-vector: {attention: none}
  attention: {attention: dot}
train:
  steps: 30000
  batch_tokens: 2000
  learning_rate: 1.5e-3
  decay_share: 0.5
  curriculum: {start: 14, until: 0.4, short_bias: 0.25}
  sampled_softmax: {negatives: 512, until: 0.93}
  validate_every: 1000
evaluate:
  buckets: [10, 20, 30, 40, 50, 60, 70, 80]
  short: [1, 20]
  long: [51, 80]
  length_penalty: 1.25
  examples: []
  other_tests:
    tatoeba: {path: data/mixed/tatoeba/test.parquet}
