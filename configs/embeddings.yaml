# How much of a sentence can be read back from its embedding? Every vector has 384 numbers. About five core-hours.
# It needs `pip install 'onevector[pretrained]'`.
extends: echo
data:
  max_pairs: 180000
  held_out: {buckets: [5, 10, 15, 20, 30, 40], test: 300, validation: 50}
model: {width: 384, embedding: 192, decoder_size: 256}
models:
  minilm: {encoder: {name: pretrained, model: sentence-transformers/all-MiniLM-L6-v2}}
  e5: {encoder: {name: pretrained, model: intfloat/e5-small-v2, prompt: "query: "}}
  # The controls: a vector that is trained for this job, one that knows no order, and no bottleneck.
  lstm: {encoder: lstm}
  bag-of-words: {encoder: mean}
  minilm-tokens:
    encoder: {name: pretrained, model: sentence-transformers/all-MiniLM-L6-v2}
    attention: dot
    train: {steps: 2000}  # token states are too large to keep, so each step runs the encoder
train:
  steps: 6000
  max_length: 40
  validate_every: 500
evaluate:
  buckets: [5, 10, 15, 20, 30, 40]
  long: [21, 40]
  # Written for this file, so that the report holds no corpus text.
  examples:
    - Mr Weber spoke for 3 minutes.
    - The Commission will send EUR 40 million to Portugal before June.
    - >-
      I voted for this report because it gives young people in Greece and Spain a better chance of finding work close
      to their homes.
report:
  title: What a sentence embedding keeps
  question: How much of a sentence can be read back from its embedding, by length?
  lead: names
