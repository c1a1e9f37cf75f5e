# Fixed memories against growing ones. Attention is the reader throughout, and only the slots that it may read change.
# The recipe of europarl-reference, cut short. About two core-hours.
extends: europarl
model: {attention: dot}
models:
  single-vector: {attention: none}
  fixed-{memory.slots}:
    memory: {name: fixed}
    grid: {memory.slots: [4, 8, 16, 32]}
  growing-{memory.stride}:
    memory: {name: growing}
    grid: {memory.stride: [4, 2]}
  attention: {}
  # Two controls. The second stops at about the single vector's BLEU on short validation sentences.
  attention-no-prior: {position_prior: false}
  attention-early: {train: {steps: 400}}
train:
  steps: 2500
  curriculum: {until: 0.55, short_bias: 0.5}
  sampled_softmax: {until: 0.93}
evaluate:
  length_penalty: 1.25
  # Written for this file, so that the report holds no corpus text.
  examples:
    - The Council has not answered our question about fishing.
    - >-
      If we want our citizens to trust the European institutions, we must explain clearly how their money is spent,
      who takes the decisions and why some countries receive more support than others for their schools, their
      hospitals and their railways, even in difficult times.
studies: [joined, loss]
report:
  title: Fixed and growing memories
  question: Does a memory that grows with the sentence lose less than one of a fixed size?
  lead: memory
