# For a class: a fixed memory against full attention on real text, in under ten minutes on two cores.
extends: memory
data:
  max_pairs: 200000
  joins: 0
  tokenizer: {size: 4000}
  held_out: {test: 150, validation: 25}
model: {width: 192}
models:
  fixed-8: {memory: {name: fixed, slots: 8}}
  attention: {}
train: {steps: 1600, learning_rate: 3e-3, validate_every: 400}
evaluate:
  # Written for this file, so that the report holds no corpus text.
  examples:
    - The Council has not answered our question about fishing.
    - >-
      The Commission promised us last year that it would publish the results of its study on road safety, but we
      are still waiting, and the number of accidents in our cities continues to rise.
studies: []
report:
  title: The bottleneck in ten minutes
  question: How much do eight slots and full attention lose as real sentences grow?
  lead: bleu-by-length
