"""The loop of `perfgate watch`: a report, and then a save or a key."""

from __future__ import annotations

import time
from collections.abc import Sequence

from perfgate.cli.keys import Keys, open_keys
from perfgate.cli.progress import StatusLine
from perfgate.commands.watch import Watch, needs_a_new_watch, notice_saves, open_watch
from perfgate.errors import PerfgateError
from perfgate.model import words
from perfgate.pipeline.options import Options
from perfgate.report.summary import Summary
from perfgate.report.terminal import make_console, print_report, say

_POLL_SECONDS = 0.02
_MARK, _BASE, _AGAIN, _QUIT = "m", "b", "r", "q"
_WAITING = "Waiting for a save. m: compare with this variant · b: with the base · r: judge again · q: quit"


def keep_watching(options: Options) -> None:
    with open_keys() as keys:
        _Loop(options, keys).run()


class _Loop:
    def __init__(self, options: Options, keys: Keys) -> None:
        self._options, self._keys = options, keys
        self._saves, self._console, self._status = notice_saves(options), make_console(), StatusLine()
        self._has_reported = False

    def run(self) -> None:
        """Bad input ends it only at the start. Later it is a mistake that the next save may mend."""
        while True:
            try:
                with open_watch(self._options, self._status) as watch:
                    if self._follow(watch) == _QUIT:
                        return
            except PerfgateError as error:
                self._status.clear()
                if not self._has_reported:
                    raise
                self._announce(f"perfgate: {error}", "red")
                say(self._console, _WAITING, "dim")
                if self._wait() == _QUIT:
                    return
                self._saves.take()

    def _follow(self, watch: Watch) -> str:
        """Until the user quits, or saves the configuration or a pin. Returns the last key."""
        against = base = f"{self._options.base} ({watch.base[:7]})"
        key, changed = _AGAIN, list[str]()
        while key != _QUIT and not needs_a_new_watch(changed):
            if key == _MARK:
                watch.mark()
                against = f"the variant marked at {time.strftime('%X')}"
            elif key == _BASE:
                watch.unmark()
                against = base
            self._report(watch, changed, against)
            key = self._wait()
            changed = self._saves.take()
        if key != _QUIT and against != base:
            self._announce("The configuration or a pin has changed, so the mark is dropped.", "yellow")
        return key

    def _report(self, watch: Watch, changed: Sequence[str], against: str) -> None:
        saved = f" · saved {words.listed(changed, 3)}" if changed else ""
        self._announce(f"{time.strftime('%X')}{saved} · against {against}", "bold")
        result = watch.judge(changed)
        self._status.clear()
        print_report(Summary([result]), self._console)
        say(self._console, _WAITING, "dim")
        self._has_reported = True
        watch.get_ready()

    def _announce(self, text: str, style: str) -> None:
        self._status.clear()
        self._console.print()
        say(self._console, text, style)

    def _wait(self) -> str:
        """Returns the key, or nothing for a save."""
        while True:
            started = time.monotonic()
            if self._saves.are_waiting():
                return ""
            # In a large tree, looking takes a tenth of the time at most.
            key = self._keys.read(max(_POLL_SECONDS, 9 * (time.monotonic() - started)))
            if key in (_MARK, _BASE, _AGAIN, _QUIT):
                return key
