"""Whether a call's result is right."""
