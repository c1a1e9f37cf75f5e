# Today's fixed-state models on the generated language: about twenty minutes on two cores.
extends: demo
model: {width: 64, embedding: 64}
models:
  transformer: {mixers: [attention, attention]}
  mamba2: {mixers: [mamba2, mamba2]}
  delta: {mixers: [gated-delta, gated-delta]}
  window: {mixers: [window, window]}
  delta+attention: {mixers: [gated-delta, attention]}
  delta+window: {mixers: [gated-delta, window]}
train: {steps: 2500, batch_tokens: 1500, optimizer: muon, learning_rate: 5e-3}
seeds: [1, 2]
report:
  title: The bottleneck in today's models
  question: How much does a model with a state of fixed size lose as sentences grow?
  control: transformer
