"""The kinds of benchmark. Each finds its cases on a side, and opens samplers for the engine."""
