"""Code that runs in the benchmarks' Python. Up front it imports only the standard library, pytest and itself."""
