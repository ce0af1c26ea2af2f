"""Triton's kernels: which a call launches, and compiling them again where there is no GPU."""
