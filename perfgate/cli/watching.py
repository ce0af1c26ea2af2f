"""The loop of `perfgate watch`: a report, and then a save or a key."""

from __future__ import annotations

import time
from collections.abc import Sequence

from perfgate.cli.keys import Keys, open_keys
from perfgate.cli.progress import StatusLine
from perfgate.cli.watch_outputs import ForAPerson, ForAProgram, Output
from perfgate.commands.referee import Referee
from perfgate.commands.watch import Watch, needs_a_new_watch, notice_saves, open_watch
from perfgate.errors import PerfgateError
from perfgate.model.ruling import Trigger
from perfgate.pipeline.options import Options

_POLL_SECONDS = 0.02
_TRIGGERS: dict[str, Trigger] = {"m": "mark", "b": "base", "r": "again"}
_QUIT = "q"


def keep_watching(options: Options, for_a_program: bool) -> None:
    with open_keys() as keys:
        _Loop(options, keys, Referee() if for_a_program else None).run()


class _Loop:
    def __init__(self, options: Options, keys: Keys, referee: Referee | None) -> None:
        self._options, self._keys, self._referee = options, keys, referee
        self._saves, self._status = notice_saves(options), StatusLine()
        self._output: Output = (
            ForAProgram(options, self._status, referee) if referee else ForAPerson(options, self._status)
        )
        self._has_reported = False
        self._trigger: Trigger | None = "start"  # of the next round; None once there is to be none
        self._changed: Sequence[str] = []

    def run(self) -> None:
        """Bad input ends it only at the start. Later it is a mistake that the next save may mend."""
        while self._trigger:
            try:
                with open_watch(self._options, self._status, self._referee) as watch:
                    self._follow(watch)
            except PerfgateError as error:
                self._status.clear()
                if not (self._has_reported and self._trigger):
                    raise
                self._output.show_mistake(error, self._trigger, self._changed)
                self._wait()

    def _follow(self, watch: Watch) -> None:
        """Until the user quits, or saves the configuration or a pin."""
        self._output.start(watch.base)
        unseen: Sequence[str] = []  # a new watch has every save already
        while self._trigger and not needs_a_new_watch(unseen):
            if self._trigger == "mark":
                watch.mark()
            elif self._trigger == "base":
                watch.unmark()
            self._output.begin(self._trigger, self._changed)
            self._output.show(watch.judge(unseen))
            self._has_reported = True
            watch.get_ready()
            self._wait()
            unseen = self._changed

    def _wait(self) -> None:
        self._trigger = self._next_trigger()
        self._changed = self._saves.take()

    def _next_trigger(self) -> Trigger | None:
        while not self._output.is_deserted():
            started = time.monotonic()
            if self._saves.are_waiting():
                return "save"
            # In a large tree, looking takes a tenth of the time at most.
            key = self._keys.read(max(_POLL_SECONDS, 9 * (time.monotonic() - started)))
            if key == _QUIT or key in _TRIGGERS:
                return _TRIGGERS.get(key)
        return None
