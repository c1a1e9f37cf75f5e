# Every built-in encoder as a single-vector model, beside attention. On the generated language.
extends: demo
models:
  lstm: {encoder: lstm}
  attention: {encoder: lstm, attention: dot}
  gru: {encoder: gru}
  lstm-reversed: {encoder: {name: lstm, directions: 1, reverse: true}}
  "{encoder}":
    grid: {encoder: [transformer, conv, scan, mean]}
report:
  title: Other encoders, the same bottleneck?
  question: How much does each kind of encoder lose through one vector, beside attention?
