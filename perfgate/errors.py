"""The one exception that reaches users."""


class PerfgateError(Exception):
    """Bad usage, configuration or input. The message names the cause and the remedy; the command exits 2."""
