# Does a wider vector move the cliff? The decoder keeps its size; only the encoder and its vector grow.
data:
  path: generated
  source_lang: en
  target_lang: xx
  tokenizer: {kind: words}
  held_out: {buckets: [10, 20, 30, 40, 50, 60], test: 200, validation: 30}
model:
  embedding: 48
  decoder_size: 128
  position_prior: true
models:
  width-{width}:
    grid: {width: [16, 32, 64, 128, 256]}
  attention-16: {width: 16, attention: dot}
train:
  steps: 4000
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
  title: The width of the vector
  question: Does a wider vector move the length at which translation breaks down?
  lead: width
