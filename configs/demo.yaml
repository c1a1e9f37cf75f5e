# The whole experiment on a generated language: no download, a few minutes on two cores.
data:
  path: generated
  source_lang: en
  target_lang: xx
  tokenizer: {kind: words}
  held_out: {buckets: [10, 20, 30, 40, 50, 60], test: 200, validation: 30}
model:
  width: 128
  embedding: 48
  encoder: {name: lstm}
  position_prior: true
models:
  single-vector: {attention: none}
  attention: {attention: dot}
train:
  steps: 2500
  batch_tokens: 600
  learning_rate: 3e-3
  warmup_steps: 50
  curriculum: {start: 10}
  validate_every: 250
evaluate:
  buckets: [10, 20, 30, 40, 50, 60]
  short: [1, 20]
  long: [41, 60]
report:
  title: The bottleneck in miniature
  question: How much do a single vector and attention lose as sentences grow?
