# Multi30k, English to German: a quick check on real text. Its captions are too short to show much of a curve.
data:
  path: bentrevett/multi30k
  source_lang: en
  target_lang: de
model:
  width: 256
  embedding: 192
  position_prior: true
  dropout: 0.2
models:
  single-vector: {attention: none}
  attention: {attention: dot}
train:
  steps: 2500
  curriculum: {start: 12, until: 0.5, short_bias: 0}
  validate_every: 250
evaluate:
  buckets: [8, 10, 12, 15, 18]
  short: [1, 10]
  long: [16, null]
