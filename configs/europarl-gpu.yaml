# Europarl, English to French, sized for one GPU. Not yet run on one, so these settings are untuned.
data:
  path: Helsinki-NLP/europarl
  source_lang: en
  target_lang: fr
  joins: 0.03
  tokenizer: {size: 16000}
  held_out: {buckets: [10, 20, 30, 40, 50, 60, 70, 80], test: 400, validation: 100}
model:
  width: 1024
  embedding: 512
  encoder: {name: lstm}
  position_prior: true
  dropout: 0.15
models:
  single-vector: {attention: none}
  attention: {attention: dot}
train:
  steps: 40000
  batch_tokens: 12000
  learning_rate: 1.5e-3
  warmup_steps: 500
  curriculum: {start: 14, until: 0.5}
  validate_every: 2000
  accelerator: cuda  # on a CPU this would take weeks, so it is refused there
evaluate:
  buckets: [10, 20, 30, 40, 50, 60, 70, 80]
  short: [1, 20]
  long: [51, 80]
  batch_size: 256
  examples: []  # so that the report holds no corpus text
studies: [joined, loss, probe, path]
