"""A benchmark's call: finding, copying and varying its inputs, and finishing its work."""
