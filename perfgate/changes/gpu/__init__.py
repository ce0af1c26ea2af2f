"""Machine code on the GPU."""
