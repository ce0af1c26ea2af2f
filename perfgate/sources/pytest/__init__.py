"""Tests that use the `perf` or `benchmark` fixture."""
