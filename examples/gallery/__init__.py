"""Changes to small kernels, defective and honest, each with the benchmark that its author would have had."""
