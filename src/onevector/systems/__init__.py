"""A system is anything that translates. Scoring and joining know only `base.System`."""
