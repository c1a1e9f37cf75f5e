"""Upgrades of what earlier releases stored: functions on plain data, which storage/formats.py chains.

docs/runs.md lists the formats, and tests/frozen has a run of each.
"""
