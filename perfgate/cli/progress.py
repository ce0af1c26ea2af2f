"""Progress on standard error: a bar in a terminal, plain lines anywhere else."""

from __future__ import annotations

import contextlib
import math
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator

import rich.console
import rich.progress
from rich.control import Control
from rich.segment import ControlType

from perfgate.progress import Progress
from perfgate.report.terminal import plain

_LINE_SECONDS, _BAR_SECONDS = 4.0, 1.0  # the longest silence
_MOST_CHARACTERS = 100


class _Live(Progress):
    """It keeps what is going on, for a thread that shows it now and then. That is too rare to disturb a benchmark."""

    def __init__(self) -> None:
        self._shown = time.monotonic()
        self._title = self._doing = ""
        self._ends = 0.0

    def stage(self, title: str, steps: int | None = None) -> None:
        self._title, self._doing, self._ends = title, "", 0.0

    def doing(self, what: str) -> None:
        self._doing = plain(what.rpartition(".py::")[2])[:_MOST_CHARACTERS]

    def time_left(self, seconds: float) -> None:
        self._ends = time.monotonic() + seconds

    def _details(self) -> list[str]:
        """A time that has passed is left out, since it has been shown to be wrong."""
        left = self._ends - time.monotonic()
        roughly = f"about {left / 60:.0f} min left" if left >= 100 else f"about {math.ceil(left)} s left"
        return [text for text in (self._doing, roughly * (left > 0)) if text]

    def _show(self) -> None:
        raise NotImplementedError

    @contextlib.contextmanager
    def shown_every(self, seconds: float) -> Iterator[Progress]:
        stop = threading.Event()

        def keep_showing() -> None:
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # or the main thread could not put one off
            while not stop.wait(self._shown + seconds - time.monotonic()):
                if time.monotonic() >= self._shown + seconds:
                    self._show()

        thread = threading.Thread(target=keep_showing, daemon=True)
        thread.start()
        try:
            yield self
        finally:
            stop.set()
            thread.join()


class Lines(_Live):
    def __init__(self) -> None:
        super().__init__()
        self._started = self._shown

    def stage(self, title: str, steps: int | None = None) -> None:
        super().stage(title, steps)
        self._show()

    def _show(self) -> None:
        self._shown = time.monotonic()
        sys.stderr.write(f"[{self._shown - self._started:5.1f} s] {', '.join([self._title, *self._details()])}\n")
        sys.stderr.flush()


class Bar(_Live):
    def __init__(self, display: rich.progress.Progress) -> None:
        super().__init__()
        self._display = display
        self._task = display.add_task("", total=None, details="", visible=False)
        self._lock = threading.Lock()

    def stage(self, title: str, steps: int | None = None) -> None:
        super().stage(title, steps)
        with self._lock:
            self._display.remove_task(self._task)
            self._task = self._display.add_task(title, total=steps, details="")

    def advance(self) -> None:
        self._display.advance(self._task)
        if time.monotonic() - self._shown > 0.1:
            self._show()

    def _show(self) -> None:
        self._shown = time.monotonic()
        with self._lock:
            self._display.update(self._task, details=", ".join(self._details()), refresh=True)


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
        with Lines().shown_every(_LINE_SECONDS) as lines:
            yield lines
        return
    columns = (
        "{task.description}",
        rich.progress.BarColumn(),
        rich.progress.TaskProgressColumn(),
        rich.progress.TextColumn("{task.fields[details]}", markup=False),
    )
    console = rich.console.Console(stderr=True)
    display = rich.progress.Progress(*columns, console=console, auto_refresh=False, transient=True)
    with display, Bar(display).shown_every(_BAR_SECONDS) as bar:
        yield bar
