"""Compares pgbraid with a direct connection and other poolers.

rows says what is run, trial runs one contender on one row, and results,
table and chart keep and show the figures. Start it with scripts/bench.
"""
