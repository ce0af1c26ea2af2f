"""Short descriptions of failures in the project's code, free of perfgate's and pytest's own frames."""

from __future__ import annotations

import linecache
import os
import re
import traceback

from perfgate.common.abridging import abridged
from perfgate.worker.benchmark import BenchmarkError

_MACHINERY = tuple(f"{os.sep}{name}{os.sep}" for name in ("perfgate/worker", "_pytest", "pluggy"))
_LIMIT = 1500
_OF_SHAPES = re.compile(r"cannot reshape|reshape\(\) cannot|is invalid for input of size")  # NumPy's is a ValueError
_REFUSALS = ("LinAlgError", "_LinAlgError", "CompileTimeAssertionFailure")


def describe_exception(error: BaseException) -> str:
    frames = [
        f"{frame.filename}:{frame.lineno}"
        for frame in traceback.extract_tb(error.__traceback__)
        if not _is_machinery(frame.filename)
    ]
    text = abridged(str(error).strip(), _LIMIT)
    if isinstance(error, SystemExit):
        text = f"the benchmark called sys.exit({text})"
    elif not isinstance(error, BenchmarkError):
        text = f"{type(error).__name__}: {text}" if text else type(error).__name__
    own = [frame for frame in frames if frame.startswith(os.getcwd())] or frames
    return f"{text} (at {own[-1]})" if own else text


def is_refusal(error: BaseException) -> bool:
    """Whether it says that the code does not take such input, as opposed to having stumbled over it."""
    if isinstance(error, ValueError | AssertionError | NotImplementedError) or type(error).__name__ in _REFUSALS:
        return True
    if _OF_SHAPES.search(str(error)):
        return True
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not _is_machinery(frame.filename)]
    if not frames:  # the function is in C
        return not isinstance(error, SystemError)
    is_a_librarys = "-packages/" in frames[-1].filename
    return not is_a_librarys and linecache.getline(frames[-1].filename, frames[-1].lineno or 0).split()[:1] == ["raise"]


def is_shortage(error: BaseException) -> bool:
    """Of memory, or of what a configuration that was tuned for another call needs of the GPU."""
    return isinstance(error, MemoryError) or type(error).__name__ in ("OutOfMemoryError", "OutOfResources")


def _is_machinery(file: str) -> bool:
    return any(part in file for part in _MACHINERY)


def last_lines(text: str) -> str:
    """The error lines of one of pytest's failure reports, after the place that they name."""
    lines = text.strip().splitlines()
    errors = [line[1:].strip() for line in lines if line.startswith("E ")]
    places = [line.partition(": in ")[0] for line in lines if ": in " in line and not line.startswith((" ", "E "))]
    where = f" (at {places[-1]})" if errors and places else ""
    return abridged("\n".join(errors or lines[-8:]), _LIMIT) + where
