# What a state of each size buys, for each design of state. The recipe of `memory`, but no memory has a summary beside it,
# so the numbers in a name are all that the decoder gets. Up to twelve core-hours.
extends: memory
model: {summary_size: 0}
# A design's line goes through its first model of each size. Those of 1,024 numbers have a second seed.
models:
  single-vector: {attention: none, summary_size: 256}

  means-4x256: {memory: {name: fixed, slots: 4}, seeds: [1, 2]}
  means-16x256: {memory: {name: fixed, slots: 16}}
  means-64x256: {memory: {name: fixed, slots: 64}}

  narrow-16x16: {memory: {name: fixed, slots: 16, size: 16}}
  narrow-32x32: {memory: {name: fixed, slots: 32, size: 32}, seeds: [1, 2]}
  narrow-64x64: {memory: {name: fixed, slots: 64, size: 64}}
  narrow-128x128: {memory: {name: fixed, slots: 128, size: 128}}

  queries-16x16: {memory: {name: queries, slots: 16, size: 16}}
  queries-32x32: {memory: {name: queries, slots: 32, size: 32}, seeds: [1, 2]}
  queries-64x64: {memory: {name: queries, slots: 64, size: 64}}
  queries-128x128: {memory: {name: queries, slots: 128, size: 128}}

  matrix-16x16: {attention: linear, memory: {name: matrix, keys: 16, values: 16}}
  matrix-32x32: {attention: linear, memory: {name: matrix, keys: 32, values: 32}, seeds: [1, 2]}
  matrix-64x64: {attention: linear, memory: {name: matrix, keys: 64, values: 64}}
  matrix-128x128: {attention: linear, memory: {name: matrix, keys: 128, values: 128}}

  # The references, with a slot for each token.
  attention: {}
  attention-narrow: {memory: {name: growing, stride: 1, size: 32}}

  # Slots against their width, beside means-4x256 and narrow-32x32.
  narrow-16x64: {memory: {name: fixed, slots: 16, size: 64}}
  narrow-64x16: {memory: {name: fixed, slots: 64, size: 16}}

  # Controls: queries that do not know the sentence's length, and long sentences as often as short ones.
  content-16x256: {memory: {name: queries, slots: 16, by_position: false}}
  means-16x256-even: {memory: {name: fixed, slots: 16}, train: {even_lengths: true}}

  transformer-vector: {encoder: transformer, decoder: transformer, attention: none, summary_size: 256}
  transformer: {encoder: transformer, decoder: transformer}
evaluate:
  # Written for this file, so that the report holds no corpus text.
  examples:
    - >-
      The Commission promised us last year that it would publish the results of its study on road safety, but we
      are still waiting, and the number of accidents in our cities continues to rise.
studies: [speed]
report:
  title: What a fixed state costs
  question: How well can a decoder translate from a given number of numbers, and does it matter how they are laid out?
  lead: sizes
