# Today's fixed-state models on Europarl, beside the two designs of 2014. All train on the same batches.
# Each learning rate is the best of europarl-mixers-rates. About 40 minutes a model and seed, one core each.
extends: europarl
model: {width: 192, embedding: 192}
models:
  transformer:
    mixers: [attention, attention]
    train: {learning_rate: 6e-3}
  mamba2:
    mixers: [mamba2, mamba2]
    train: {learning_rate: 2.5e-3}
  delta:
    mixers: [&small {name: gated-delta, heads: 8, keys: 16, values: 24}, *small]
    train: {learning_rate: 6e-3}
  delta-4x:  # fewer and larger heads give four times the state from as many weights
    mixers: [&large {name: gated-delta, heads: 2, keys: 84, values: 96}, *large]
    train: {learning_rate: 2.5e-3}
  hybrid:
    mixers: [*small, attention]
    train: {learning_rate: 6e-3}
  single-vector:
    attention: none
    width: 384  # narrower is weaker on short sentences, and wider gains little
    train: {learning_rate: 2.5e-3}
  attention:
    attention: dot
    width: 384
    train: {learning_rate: 2.5e-3}
train:
  steps: 9000
  optimizer: muon
  even_lengths: 0.5  # with 0 the control falls too, and with 1 the single vector is undertrained
  curriculum: {until: 0.65}
  validate_every: 750
seeds: [1, 2]
studies: []
evaluate:
  examples: []  # so that the report holds no corpus text
report:
  title: Today's fixed-state models on real text
  question: How far does each design fall as sentences grow, and what do a larger state and one attention layer buy?
  control: transformer
