# The sweep behind europarl-mixers: four learning rates for each design, at a quarter of the length, on validation data.
extends: europarl-mixers
models:
  "transformer-{train.learning_rate}":
    mixers: [attention, attention]
    grid: &rates {train.learning_rate: [1e-3, 2.5e-3, 6e-3, 1.5e-2]}
  "mamba2-{train.learning_rate}":
    mixers: [mamba2, mamba2]
    grid: *rates
  "delta-{train.learning_rate}":
    mixers: [&small {name: gated-delta, heads: 8, keys: 16, values: 24}, *small]
    grid: *rates
  "delta-4x-{train.learning_rate}":
    mixers: [&large {name: gated-delta, heads: 2, keys: 84, values: 96}, *large]
    grid: *rates
  "hybrid-{train.learning_rate}":
    mixers: [*small, attention]
    grid: *rates
  "single-vector-{train.learning_rate}":
    attention: none
    width: 384
    grid: *rates
  "attention-{train.learning_rate}":
    attention: dot
    width: 384
    grid: *rates
train: {steps: 2250}
seeds: [1]
evaluate: {split: validation, beam: 1, examples: []}
report:
  title: A learning rate for each design
  question: Which rate gives each design its lowest validation loss?
  control: null
