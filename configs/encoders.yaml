# Every built-in encoder as a single-vector model, beside attention. On the generated language.
data:
  path: generated
  source_lang: en
  target_lang: xx
  tokenizer: {kind: words}
  held_out: {buckets: [10, 20, 30, 40, 50, 60], test: 200, validation: 30}
model:
  width: 128
  embedding: 48
  position_prior: true
models:
  lstm: {encoder: lstm}
  attention: {encoder: lstm, attention: dot}
  gru: {encoder: gru}
  lstm-reversed: {encoder: {name: lstm, directions: 1, reverse: true}}
  "{encoder}":
    grid: {encoder: [transformer, conv, scan, mean]}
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
  title: Other encoders, the same bottleneck?
  question: How much does each kind of encoder lose through one vector, beside attention?
