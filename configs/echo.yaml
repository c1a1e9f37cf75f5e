# Both models must repeat English, so anyone can see what the single vector loses. About four core-hours.
# The shipped echo models are this recipe on the text that tools/mix_corpora.py writes.
data:
  path: Helsinki-NLP/europarl
  task: echo
  source_lang: en
  tokenizer: {size: 4000}
  held_out: {buckets: [5, 10, 15, 20, 30, 40, 50, 60], test: 400, validation: 50}
model:
  width: 256
  embedding: 128
  position_prior: true
models:
  single-vector: {attention: none}
  attention: {attention: dot}
train:
  steps: 20000
  batch_tokens: 2000
  max_length: 60
  learning_rate: 2.5e-3
  decay_share: 0.5
  curriculum: {start: 14, until: 0.6, short_bias: 1}
  sampled_softmax: {negatives: 512, until: 0.9}
  validate_every: 1000
evaluate:
  buckets: [5, 10, 15, 20, 30, 40, 50, 60]
  short: [1, 10]
  long: [41, 60]
  # Written for this file, so that the report holds no corpus text.
  examples:
    - Anna has 3 cats.
    - The last bus to Leeds leaves at 11:40 tonight.
    - My sister bought a red bicycle on Monday and rode it to the lake.
    - >-
      Our neighbours painted their kitchen yellow last spring, but their children hated the colour so much that they
      painted it white again in the autumn.
    - >-
      When the storm reached the island on Friday, the ferry stayed in the harbour, the school closed at noon, and the
      only doctor had to walk six miles through the rain to visit an old fisherman who had broken his arm.
report:
  title: The bottleneck in plain English
  question: How long a sentence can one vector hold? (Repeating is easier than translating, so it breaks later.)
