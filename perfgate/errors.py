"""The exception for all that a user can put right."""


class PerfgateError(Exception):
    """Bad usage, configuration or input. The message names the cause and the remedy; the command exits 2."""
