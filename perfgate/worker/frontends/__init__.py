"""The ways in which a benchmark is written: fixtures, scripts, asv suites and timing helpers."""
