# What does recurrence cost? The recurrent encoders read one way here, so that they can stream.
extends: demo
model: {position_prior: false}
models:
  "{encoder.name}":
    encoder: {directions: 1, layers: 2}
    grid: {encoder.name: [lstm, gru]}
  transformer: {encoder: {name: transformer, layers: 2}}
  scan: {encoder: {name: scan, layers: 2}}
train: {steps: 1500}
studies: [cost]
report:
  title: The price of recurrence
  question: What does recurrence cost, and what does it gain?
  lead: cost
