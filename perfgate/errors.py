"""The exceptions that reach users."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from perfgate.model.result import Result


class PerfgateError(Exception):
    """Bad usage, configuration or input. The message names the cause and the remedy; the command exits 2."""


class Cancelled(KeyboardInterrupt):
    """A check was interrupted. `result` holds what it had measured, and does not pass."""

    def __init__(self, result: Result) -> None:
        super().__init__()
        self.result = result
