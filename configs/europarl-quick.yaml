# For a class: a fixed memory against full attention on real text, in under ten minutes on two cores.
data:
  path: Helsinki-NLP/europarl
  source_lang: en
  target_lang: fr
  max_pairs: 200000
  tokenizer: {size: 4000}
  held_out: {buckets: [10, 20, 30, 40, 50, 60, 70, 80], test: 150, validation: 25}
model:
  width: 192
  embedding: 192
  attention: dot
  position_prior: true
models:
  fixed-8: {memory: {name: fixed, slots: 8}}
  attention: {}
train:
  steps: 1600
  batch_tokens: 2000
  learning_rate: 3e-3
  decay_share: 0.5
  curriculum: {start: 14, until: 0.55, short_bias: 0.5}
  sampled_softmax: {negatives: 512, until: 0.93}
  validate_every: 400
evaluate:
  buckets: [10, 20, 30, 40, 50, 60, 70, 80]
  short: [1, 20]
  long: [51, 80]
  length_penalty: 1.25
  # Written for this file, so that the report holds no corpus text.
  examples:
    - The Council has not answered our question about fishing.
    - >-
      The Commission promised us last year that it would publish the results of its study on road safety, but we
      are still waiting, and the number of accidents in our cities continues to rise.
report:
  title: The bottleneck in ten minutes
  question: How much do eight slots and full attention lose as real sentences grow?
  lead: bleu-by-length
