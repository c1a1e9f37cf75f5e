# Does a wider vector move the cliff? The decoder keeps its size; only the encoder and its vector grow.
extends: demo
model: {width: 256, decoder_size: 128}
models:
  width-{width}:
    grid: {width: [16, 32, 64, 128, 256]}
  attention-16: {width: 16, attention: dot}
train: {steps: 4000}
report:
  title: The width of the vector
  question: Does a wider vector move the length at which translation breaks down?
  lead: width
