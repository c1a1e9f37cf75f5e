"""An experiment's settings: the schema, and loading it from YAML and overrides."""
