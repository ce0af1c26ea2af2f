"""From evidence, limits and baselines to verdicts: pure functions, with no clock and no I/O."""
