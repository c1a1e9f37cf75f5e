"""All that opens what earlier releases stored. docs/runs.md lists the formats, and tests/frozen has a run of each."""
