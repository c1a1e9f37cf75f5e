# Europarl, English to French, sized for a CPU: about 30 minutes a model, one core each.
data:
  path: Helsinki-NLP/europarl
  source_lang: en
  target_lang: fr
  joins: 0.03
  tokenizer: {size: 8000}
  held_out: {buckets: [10, 20, 30, 40, 50, 60, 70, 80], test: 400, validation: 100}
model:
  width: 256
  embedding: 192
  encoder: {name: lstm}
  position_prior: true
models:
  single-vector: {attention: none}
  attention: {attention: dot}
train:
  steps: 7500
  batch_tokens: 2000
  learning_rate: 2.5e-3
  decay_share: 0.5
  curriculum: {start: 14}
  sampled_softmax: {negatives: 512}
  validate_every: 500
evaluate:
  buckets: [10, 20, 30, 40, 50, 60, 70, 80]
  short: [1, 20]
  long: [51, 80]
studies: [joined, loss, probe, path]
report:
  title: The bottleneck on real text, in a hurry
  question: How much do a single vector and attention lose as real sentences grow?
