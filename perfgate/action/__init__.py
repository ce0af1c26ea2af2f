"""The steps of action.yml. Each is a process of its own, so that the one that runs benchmarks never holds the token."""
