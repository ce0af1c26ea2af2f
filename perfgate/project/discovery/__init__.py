"""Finding the benchmarks in a tree, of every kind, by reading its files."""
