"""Progress on standard error: a bar in a terminal, plain lines anywhere else."""

from __future__ import annotations

import contextlib
import math
import os
import sys
import time
from collections.abc import Iterator

import rich.console
import rich.progress
from rich.control import Control
from rich.segment import ControlType

from perfgate.progress import Progress

_LINE_SECONDS = 10


def _roughly(seconds: float) -> str:
    return f"about {seconds / 60:.0f} min left" if seconds >= 100 else f"about {math.ceil(seconds)} s left"


class Lines(Progress):
    def __init__(self) -> None:
        self._started = self._printed = time.monotonic()
        self._title = ""

    def stage(self, title: str, steps: int | None = None) -> None:
        self._title = title
        self._print(title)

    def time_left(self, seconds: float) -> None:
        if time.monotonic() - self._printed >= _LINE_SECONDS:
            self._print(f"{self._title}, {_roughly(seconds)}")

    def _print(self, text: str) -> None:
        self._printed = time.monotonic()
        print(f"[{self._printed - self._started:5.1f} s] {text}", file=sys.stderr, flush=True)


class Bar(Progress):
    """Drawn only when told to: a refresh thread would compete with the benchmarks."""

    def __init__(self, display: rich.progress.Progress) -> None:
        self._display = display
        self._task: rich.progress.TaskID | None = None
        self._drawn = 0.0

    def stage(self, title: str, steps: int | None = None) -> None:
        if self._task is not None:
            self._display.remove_task(self._task)
        self._task = self._display.add_task(title, total=steps, left="")

    def time_left(self, seconds: float) -> None:
        if self._task is not None:
            self._display.update(self._task, left=_roughly(seconds))

    def advance(self) -> None:
        if self._task is not None:
            self._display.advance(self._task)
        if time.monotonic() - self._drawn > 0.1:
            self._display.refresh()
            self._drawn = time.monotonic()


class StatusLine(Progress):
    """The stage, on a line that each one overwrites. It shows in a terminal only."""

    def __init__(self) -> None:
        self._console = rich.console.Console(stderr=True, highlight=False, markup=False)

    def stage(self, title: str, steps: int | None = None) -> None:
        self.clear()
        if self._console.is_interactive:
            self._console.print(title, style="dim", end="", no_wrap=True, overflow="ellipsis")

    def clear(self) -> None:
        self._console.control(Control(ControlType.CARRIAGE_RETURN, (ControlType.ERASE_IN_LINE, 2)))


@contextlib.contextmanager
def show_progress() -> Iterator[Progress]:
    if not sys.stderr.isatty() or os.environ.get("CI") or os.environ.get("TERM") == "dumb":
        yield Lines()
        return
    columns = (
        "{task.description}",
        rich.progress.BarColumn(),
        rich.progress.TaskProgressColumn(),
        "{task.fields[left]}",
    )
    console = rich.console.Console(stderr=True)
    with rich.progress.Progress(*columns, console=console, auto_refresh=False, transient=True) as display:
        yield Bar(display)
