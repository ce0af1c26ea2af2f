"""What a changed case's machine code for the CPU shows: its functions, and the instructions that it executes."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from perfgate.causes.interface import HasLibraries, RunsPython, Search, in_python
from perfgate.causes.native_account import account
from perfgate.changes.cpu.builds import Builds
from perfgate.engine.interfaces import SamplerError, gather
from perfgate.engine.trial import Trial, WorkerGroupKey
from perfgate.host import callgrind
from perfgate.host.callgrind import Counts
from perfgate.host.clock import Clock, OutOfTime
from perfgate.model import words
from perfgate.model.result import Native, Profile

_VALGRIND_START = 12  # times as long as Python takes to start and collect
_VALGRIND_CALL = 100  # times as long as a call takes
_COUNTED_SECONDS = 0.001  # of calls, at their usual speed
_MOST_CALLS = 2000


class CpuCode:
    def __init__(self, search: Search) -> None:
        self._search = search
        self._builds = functools.cache(Builds)
        self._same_files = functools.cache(_have_the_same_files)

    def describe(self, trial: Trial, counts: Sequence[Counts] = ()) -> None:
        """Add what its machine code for the CPU shows to a trial's profile."""
        with_python = in_python(trial)
        if not trial.address_samples:
            return
        sources = [source for source in trial.sources if isinstance(source, HasLibraries)]
        builds = self._builds(*(tuple(source.libraries) for source in sources))
        if with_python:
            same_python = self._same_files(*with_python) and trial.sides[0].inputs == trial.sides[1].inputs
            native = account(builds, trial.address_samples, counts, trial.ratio, same_python)
        else:
            native = replace(account(builds, trial.address_samples, counts, 1.0, same_python=False), of_program=True)
        trial.profile = replace(trial.profile or Profile(), native=native)

    def finish(self) -> None:
        """Count instructions under Valgrind, where there is time."""
        search = self._search
        uncounted = [trial for trial in search.changed if _awaits_valgrind(trial)] if callgrind.is_installed() else []
        if uncounted and (search.is_thorough or _guess_seconds(uncounted[0]) < search.seconds_left):
            search.progress.stage(f"Counting instructions under Valgrind: {words.count(len(uncounted), 'case')}")
            self._count(uncounted, search.clock.portion(math.inf if search.is_thorough else search.seconds_left))

    def _count(self, trials: Sequence[Trial], clock: Clock) -> None:
        groups: dict[WorkerGroupKey, list[Trial]] = {}
        for trial in trials:
            groups.setdefault(trial.group_key, []).append(trial)
        with contextlib.suppress(OutOfTime):
            for waiting in groups.values():
                while waiting:
                    clock.check()
                    for trial, counts in _count_until_one_fails(waiting, clock):
                        self.describe(trial, counts)


def _count_until_one_fails(waiting: list[Trial], clock: Clock) -> Iterator[tuple[Trial, list[Counts]]]:
    """It takes the trials off the list. If the first one fails, Valgrind cannot run these tests at all."""
    tests = [side.test for trial in waiting for side in trial.sides]
    counters = [source.open_counter(tests, clock) for source in in_python(waiting[0])]
    first, gracefully = waiting[0], False
    try:
        while waiting:
            trial = waiting.pop(0)
            gather(counter.enter(case) for counter, case in zip(counters, trial.sides, strict=True))
            counts = gather(counter.count(_calls(trial)) for counter in counters)
            yield trial, counts if all(counts) else []
        gracefully = True
    except SamplerError as error:
        for failed in [trial, *waiting] if trial is first else [trial]:
            _native(failed).obstacle = f"it does not run under Valgrind: {str(error).splitlines()[0][:200]}"
        if trial is first:
            waiting.clear()
    finally:
        gather(counter.close(gracefully) for counter in counters)


def _native(trial: Trial) -> Native:
    native = trial.profile and trial.profile.native
    assert native
    return native


def _have_the_same_files(*sources: RunsPython) -> bool:
    before, after = (
        {name: file.is_file() and file.read_bytes() for name, file in s.other_files.items()} for s in sources
    )
    return before == after


def _awaits_valgrind(trial: Trial) -> bool:
    """Valgrind runs one thread at a time, so it would count how long the others spin; and it sees no other process."""
    if not (trial.address_samples and in_python(trial) and all(sampled.alone for sampled in trial.address_samples)):
        return False
    return _native(trial).counter is None


def _call_seconds(trial: Trial) -> float:
    """With its set-up."""
    return max(trial.case.call_seconds, 1e-9) + max(sampled.set_up_seconds for sampled in trial.address_samples)


def _calls(trial: Trial) -> int:
    return max(trial.case.pace.span, min(_MOST_CALLS, int(_COUNTED_SECONDS / _call_seconds(trial))))


def _guess_seconds(trial: Trial) -> float:
    start = max(source.start_seconds for source in in_python(trial)) + trial.case.entry_seconds
    return _VALGRIND_START * start + _VALGRIND_CALL * _calls(trial) * _call_seconds(trial)
