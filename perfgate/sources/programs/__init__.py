"""Benchmark programs in any language."""
