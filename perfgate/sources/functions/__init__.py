"""Two callables of the calling process."""
