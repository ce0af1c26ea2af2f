"""Capturing a call of the project's code, and making the calls that lie beside it."""
