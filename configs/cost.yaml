# What does recurrence cost? The recurrent encoders read one way here, so that they can stream.
data:
  path: generated
  source_lang: en
  target_lang: xx
  tokenizer: {kind: words}
  held_out: {buckets: [10, 20, 30, 40, 50, 60], test: 200, validation: 30}
model:
  width: 128
  embedding: 48
models:
  "{encoder.name}":
    encoder: {directions: 1, layers: 2}
    grid: {encoder.name: [lstm, gru]}
  transformer: {encoder: {name: transformer, layers: 2}}
  scan: {encoder: {name: scan, layers: 2}}
train:
  steps: 1500
  batch_tokens: 600
  learning_rate: 3e-3
  warmup_steps: 50
  curriculum: {start: 10}
  validate_every: 250
evaluate:
  buckets: [10, 20, 30, 40, 50, 60]
  short: [1, 20]
  long: [41, 60]
studies: [cost]
report:
  title: The price of recurrence
  question: What does recurrence cost, and what does it gain?
  lead: cost
