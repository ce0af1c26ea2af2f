"""Short descriptions of failures in the project's code, free of perfgate's and pytest's own frames."""

from __future__ import annotations

import os
import traceback

from perfgate.common.abridging import abridged
from perfgate.worker.benchmark import BenchmarkError

_MACHINERY = tuple(f"{os.sep}{name}{os.sep}" for name in ("perfgate/worker", "_pytest", "pluggy"))
_LIMIT = 1500


def describe_exception(error: BaseException) -> str:
    frames = [
        f"{frame.filename}:{frame.lineno}"
        for frame in traceback.extract_tb(error.__traceback__)
        if not any(part in frame.filename for part in _MACHINERY)
    ]
    text = abridged(str(error).strip(), _LIMIT)
    if isinstance(error, SystemExit):
        text = f"the benchmark called sys.exit({text})"
    elif not isinstance(error, BenchmarkError):
        text = f"{type(error).__name__}: {text}" if text else type(error).__name__
    own = [frame for frame in frames if frame.startswith(os.getcwd())] or frames
    return f"{text} (at {own[-1]})" if own else text


def last_lines(text: str) -> str:
    """The error lines of one of pytest's failure reports, after the place that they name."""
    lines = text.strip().splitlines()
    errors = [line[1:].strip() for line in lines if line.startswith("E ")]
    places = [line.partition(": in ")[0] for line in lines if ": in " in line and not line.startswith((" ", "E "))]
    where = f" (at {places[-1]})" if errors and places else ""
    return abridged("\n".join(errors or lines[-8:]), _LIMIT) + where
