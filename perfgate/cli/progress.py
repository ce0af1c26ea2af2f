"""Progress on standard error: a bar in a terminal, plain lines anywhere else."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Iterator

import rich.console
import rich.progress

from perfgate.progress import Progress


class Lines(Progress):
    def __init__(self) -> None:
        self._started = time.monotonic()

    def stage(self, title: str, steps: int | None = None) -> None:
        print(f"[{time.monotonic() - self._started:5.1f} s] {title}", file=sys.stderr, flush=True)


class Bar(Progress):
    """Drawn only when told to: a refresh thread would compete with the benchmarks."""

    def __init__(self, display: rich.progress.Progress) -> None:
        self._display = display
        self._task: rich.progress.TaskID | None = None
        self._drawn = 0.0

    def stage(self, title: str, steps: int | None = None) -> None:
        if self._task is not None:
            self._display.remove_task(self._task)
        self._task = self._display.add_task(title, total=steps)

    def advance(self) -> None:
        if self._task is not None:
            self._display.advance(self._task)
        if time.monotonic() - self._drawn > 0.1:
            self._display.refresh()
            self._drawn = time.monotonic()


@contextlib.contextmanager
def show_progress() -> Iterator[Progress]:
    if not sys.stderr.isatty() or os.environ.get("CI") or os.environ.get("TERM") == "dumb":
        yield Lines()
        return
    columns = ("{task.description}", rich.progress.BarColumn(), rich.progress.TaskProgressColumn())
    console = rich.console.Console(stderr=True)
    with rich.progress.Progress(*columns, console=console, auto_refresh=False, transient=True) as display:
        yield Bar(display)
