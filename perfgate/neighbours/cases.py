"""The neighbours of the cases whose code has changed."""

from __future__ import annotations

import contextlib
import functools
import itertools
import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from perfgate.engine.interfaces import Lane, SamplerError
from perfgate.engine.trial import Trial
from perfgate.engine.wave import room_for
from perfgate.host.clock import Clock
from perfgate.host.forecast import Forecast
from perfgate.host.scratch import Scratch
from perfgate.model.evidence import Explored
from perfgate.model.metrics import METERS
from perfgate.neighbours import costs
from perfgate.neighbours.pair import Origin, Pair
from perfgate.neighbours.search import Search, Tally
from perfgate.sources.pytest.explorer import Explorer
from perfgate.sources.pytest.source import PytestSource
from perfgate.wire import protocol
from perfgate.wire.neighbours import CallForm

_PLAIN_SECONDS, _COMPILING_SECONDS = 1.0, 7.0  # for one function's neighbours
_PLAIN_TIMEOUT, _COMPILING_TIMEOUT = 10.0, 120.0
_MOST_PAIRS, _CORES_A_PAIR = 4, 4
_QUICK = 0.05  # seconds to reach a case and call it
_SHARES = 3  # of a function's time that is left, of which a call with other options or dtypes gets one


@dataclass
class Venue:
    """What all of a check's explorers share."""

    lane: Lane
    scratch: Scratch
    clock: Clock

    def __post_init__(self) -> None:
        self._lock = threading.Lock()

    def pair(self, starts: Sequence[Callable[[Lane], Explorer]]) -> Pair:
        """Its workers start in the background."""

        def start(own: Callable[[Lane], Explorer]) -> Explorer:
            with self._lock:
                return own(self.lane)

        pair = Pair([functools.partial(start, own) for own in starts], self.scratch)
        for side in pair.sides:
            side.begin()
        return pair


class Cases:
    def __init__(self, venue: Venue) -> None:
        self._venue = venue
        self.tallies: dict[Trial, Tally] = {}
        self.calls: dict[Trial, int] = {}
        self.suspects: dict[Trial, costs.Suspect] = {}
        self.functions: dict[str, Trial] = {}  # each with the first case that calls it
        self.kinds: set[str] = set()  # of the calls that have had their neighbours
        self.allowed = _PLAIN_SECONDS  # for all functions' neighbours
        self._spent: dict[str, float] = {}  # by function

    def explore(self, trials: Sequence[Trial], forecast: Forecast) -> None:
        for _, group in itertools.groupby(trials, key=lambda trial: trial.group_key):
            with self._pairs(own := list(group)) as pairs:
                for trial in own:
                    self._venue.clock.check()
                    forecast.doing(trial.case.id)
                    self._explore(trial, pairs)
                    forecast.done(1)

    @property
    def has_failed(self) -> bool:
        return any(tally.has_failed for tally in self.tallies.values())

    def explored(self, trial: Trial) -> Explored | None:
        if (tally := self.tallies.get(trial)) is None:
            return None
        return Explored(
            self.calls[trial], tally.tried, tally.valid, tally.untried, tuple(tally.defects), tally.is_rounding
        )

    @contextlib.contextmanager
    def _pairs(self, trials: Sequence[Trial]) -> Iterator[list[Pair]]:
        """Several share the compiling, where there are cores and memory for them."""
        first, tests = trials[0], list(dict.fromkeys(side.test for trial in trials for side in trial.sides))
        starts = [
            functools.partial(source.explorer, tests) for source in first.sources if isinstance(source, PytestSource)
        ]
        wanted = min(_MOST_PAIRS, len(self._venue.lane.cores) // _CORES_A_PAIR) if _is_on_a_gpu(first) else 1
        room = min(room_for(trial, 2 * max(1, wanted)) for trial in trials)
        with contextlib.ExitStack() as stack:
            pairs = [self._venue.pair(starts) for _ in range(max(1, room // 2))]
            stack.callback(close_all, pairs)
            yield pairs

    def _explore(self, trial: Trial, pairs: Sequence[Pair]) -> None:
        def capture(explorer: Explorer, side: int) -> list[CallForm]:
            explorer.go_to(trial.sides[side])
            return explorer.ask(protocol.Capture())

        origin, first = Origin(capture, _PLAIN_TIMEOUT + 10 * trial.case.entry_seconds), pairs[0]
        for other in pairs[1:] if not self.functions else ():
            other.begin_capturing(origin)
        forms = common_calls(first, origin, self._venue.scratch)
        tally = self.tallies[trial] = Tally()
        self.calls[trial] = len(forms)
        if trial.paired:
            tally.defects += costs.rises(first, trial, next(iter(forms.values())).name if forms else "")
        for call, form in forms.items():
            self.functions.setdefault(form.name, trial)
            origin.timeout = max(origin.timeout, _COMPILING_TIMEOUT * (form.compiles or form.on_gpu))
            self._search(trial, Search(pairs, origin, call, form, tally), first, origin, call, form)

    def _search(self, trial: Trial, search: Search, pair: Pair, origin: Origin, call: int, form: CallForm) -> None:
        is_new, is_first = form.kind not in self.kinds, form.name not in self._spent
        is_whole_needed = not is_compared(trial) or trial.case.outlined
        if not (is_new or is_whole_needed):
            return
        started = time.monotonic()
        search.find_base(is_whole_needed)
        if not (is_new and search.base):
            return
        self.kinds.add(form.kind)
        left = seconds_for(form) - self._spent.get(form.name, 0.0)
        search.try_around(left if is_first else left / _SHARES, needs_all=is_first)
        if is_first:
            self.allowed += seconds_for(form)
            search.try_huge()
        if is_first and trial.paired and not self.tallies[trial].has_failed:
            if form.compiles or form.on_gpu:
                self.tallies[trial].defects += costs.recompiles(pair, origin, call, form, search.base)
            if trial not in self.suspects and (found := costs.suspect(pair, origin, call, form, search, trial)):
                self.suspects[trial] = found
        self._spent[form.name] = self._spent.get(form.name, 0.0) + time.monotonic() - started


def seconds_for(form: CallForm) -> float:
    return _COMPILING_SECONDS if form.compiles or form.on_gpu else _PLAIN_SECONDS


def common_calls(pair: Pair, origin: Origin, scratch: Scratch) -> dict[int, CallForm]:
    """The before side's form of each that both sides make. Where their values differ, both get the before side's."""
    captured = pair.on_both(lambda side: side.capture(origin))
    if isinstance(old := captured[0], SamplerError) or isinstance(new := captured[-1], SamplerError):
        return {}
    found = {}
    for call, (form, other) in enumerate(zip(old, new, strict=False)):
        if form.is_like(other):
            found[call] = replace(form, compiles=form.compiles or other.compiles)
            if [one.digest for one in form.arrays] != [one.digest for one in other.arrays]:
                file = str(scratch.fresh("neighbours"))
                try:
                    pair.before.ask(protocol.ExportInputs(call, file))
                except SamplerError:
                    return {}
                origin.lent[call] = file
    return found


def close_all(pairs: Sequence[Pair]) -> None:
    for wait in [pair.close() for pair in pairs]:
        wait()


def worth_visiting(trials: Sequence[Trial]) -> list[Trial]:
    """Of slow cases that differ only in their numbers and whose results are compared, the first stands for all."""
    seen, found = set[object](), []
    for trial in trials:
        name, _, parameters = trial.case.id.partition("[")
        kernels = frozenset(launch.kernel for launch in trial.case.launched.launches)
        key = name, re.sub(r"(?<![a-zA-Z])\d+|(?<=\dx)\d+", "", parameters), kernels
        is_quick = not _is_on_a_gpu(trial) and trial.case.entry_seconds < _QUICK
        if is_quick or key not in seen or trial.case.outlined or not (is_compared(trial) or _is_on_a_gpu(trial)):
            found.append(trial)
        seen.add(key)
    return found


def is_compared(trial: Trial) -> bool:
    """Whether the case gives a result at all."""
    outline = trial.case.examined.outline
    return bool(trial.case.checked or outline.outputs or outline.rest or outline.fields)


def _is_on_a_gpu(trial: Trial) -> bool:
    return METERS[trial.timer].on_device
