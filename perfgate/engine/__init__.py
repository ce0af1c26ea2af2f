"""Waves, turns and the time budget. It knows no git, no pytest and no file format."""
