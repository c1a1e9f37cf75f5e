"""Figures, tables and the page, drawn from stored numbers. No torch."""
