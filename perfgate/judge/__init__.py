"""Statistics and verdicts: pure functions, with no clock and no I/O."""
