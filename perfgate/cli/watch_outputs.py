"""What `perfgate watch` prints: reports for a person, or lines of JSON for a program."""

from __future__ import annotations

import select
import sys
import time
from collections.abc import Sequence
from typing import Any, Protocol

from perfgate.cli.outputs import print_record
from perfgate.cli.progress import StatusLine
from perfgate.commands.referee import Referee
from perfgate.errors import PerfgateError
from perfgate.model import words
from perfgate.model.files import FORMAT
from perfgate.model.result import Result
from perfgate.model.ruling import Ruling, Trigger
from perfgate.pipeline.options import Options
from perfgate.report.ruling import case_rulings
from perfgate.report.summary import Summary
from perfgate.report.terminal import make_console, print_report, say

_WAITING = "Waiting for a save. m: compare with this variant · b: with the base · r: judge again · q: quit"


class Output(Protocol):
    def start(self, base: str) -> None:
        """A new watch, which has no mark, compares with this commit."""

    def begin(self, trigger: Trigger, saved: Sequence[str]) -> None:
        """A round."""

    def show(self, result: Result) -> None: ...

    def show_mistake(self, error: PerfgateError, trigger: Trigger, saved: Sequence[str]) -> None:
        """In place of a round's result."""

    def is_deserted(self) -> bool: ...


class ForAPerson:
    def __init__(self, options: Options, status: StatusLine) -> None:
        self._options, self._status, self._console = options, status, make_console()
        self._base = self._mark = ""

    def start(self, base: str) -> None:
        self._drop_mark()
        self._base = f"{self._options.base} ({base[:7]})"

    def begin(self, trigger: Trigger, saved: Sequence[str]) -> None:
        if trigger in ("mark", "base"):
            self._mark = f"the variant marked at {time.strftime('%X')}" if trigger == "mark" else ""
        files = f" · saved {words.listed(saved, 3)}" if saved else ""
        self._announce(f"{time.strftime('%X')}{files} · against {self._mark or self._base}", "bold")

    def show(self, result: Result) -> None:
        self._status.clear()
        print_report(Summary([result]), self._console)
        say(self._console, _WAITING, "dim")

    def show_mistake(self, error: PerfgateError, trigger: Trigger, saved: Sequence[str]) -> None:
        self._drop_mark()
        self._announce(f"perfgate: {error}", "red")
        say(self._console, _WAITING, "dim")

    def is_deserted(self) -> bool:
        return False

    def _drop_mark(self) -> None:
        if self._mark:
            self._announce("The configuration or a pin has changed, so the mark is dropped.", "yellow")
        self._mark = ""

    def _announce(self, text: str, style: str) -> None:
        self._status.clear()
        self._console.print()
        say(self._console, text, style)


class ForAProgram:
    def __init__(self, options: Options, status: StatusLine, referee: Referee) -> None:
        if sys.stdout is None:
            raise PerfgateError("--json prints to standard output, which is closed")
        self._options, self._status, self._referee = options, status, referee
        self._printed, self._saved = 0, list[str]()
        self._trigger: Trigger = "start"
        self._mark: int | None = None
        self._reader = select.poll()
        self._reader.register(sys.stdout, 0)  # which leaves only errors and hang-ups

    def start(self, base: str) -> None:
        self._mark = None

    def begin(self, trigger: Trigger, saved: Sequence[str]) -> None:
        self._trigger, self._saved = trigger, list(map(words.printable, saved))
        self._referee.note_saves(saved)
        if trigger in ("mark", "base"):
            self._mark = self._printed + 1 if trigger == "mark" else None

    def show(self, result: Result) -> None:
        summary = Summary([result])
        self._print(
            status=summary.status.name.lower(),
            summary=summary.headline,
            cases=case_rulings(summary, self._referee.second_timings),
            problems=summary.problems,
            warnings=[*summary.loosened, *summary.warnings],
        )

    def show_mistake(self, error: PerfgateError, trigger: Trigger, saved: Sequence[str]) -> None:
        self.begin(trigger, saved)
        self._mark = None
        self._referee.begin_without_sides(self._options)
        self._print(status="invalid", summary="nothing measured", problems=[words.printable(str(error))])

    def is_deserted(self) -> bool:
        """Its reader has gone, and nothing else would end it."""
        return bool(self._reader.poll(0))

    def _print(self, **outcome: Any) -> None:
        self._status.clear()
        self._printed += 1
        referee = self._referee
        print_record(
            Ruling(
                format=FORMAT,
                number=self._printed,
                trigger=self._trigger,
                saved=self._saved,
                files=referee.files,
                mark=self._mark,
                keep=referee.keeps,
                risk=referee.risk,
                **outcome,
            )
        )
