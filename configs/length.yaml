# Is it length itself? Training limits as in Bahdanau et al.'s Figure 2, joined sentences, and loss without search.
data:
  path: generated
  source_lang: en
  target_lang: xx
  tokenizer: {kind: words}
  held_out: {buckets: [10, 20, 30, 40, 50, 60], test: 200, validation: 30}
  joins: 0.2
model:
  width: 128
  embedding: 48
  position_prior: true
models:  # no grid, which would put the pairs in another order
  single-vector: {attention: none}
  attention: {attention: dot}
  single-vector-50: {attention: none, train: {max_length: 50}}
  attention-50: {attention: dot, train: {max_length: 50}}
  single-vector-30: {attention: none, train: {max_length: 30}}
  attention-30: {attention: dot, train: {max_length: 30}}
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
studies: [joined, loss]
report:
  title: Length itself
  question: What does length cost when the content stays the same?
  lead: joined
