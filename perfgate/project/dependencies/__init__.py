"""The packages that a commit pins, and laying them over the shared Python with uv."""
