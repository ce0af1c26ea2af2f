"""What limits a changed case's GPU kernels on each side, as Nsight Compute finds it."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Collection, Sequence
from typing import Protocol, runtime_checkable

from perfgate.causes.interface import Search
from perfgate.changes.cpu.library import Unreadable
from perfgate.changes.gpu import cubins
from perfgate.engine.trial import Trial, WorkerGroupKey
from perfgate.host.clock import Clock, OutOfTime
from perfgate.model import words
from perfgate.model.evidence import SurveyedCase
from perfgate.model.kernels import without_parameters
from perfgate.model.metrics import TIME
from perfgate.model.result import Part, Profile
from perfgate.sources.pytest.nsight import Measured

_MOST_LAUNCHES = 100  # of a kernel in one call; each is run again for every group of counters


@runtime_checkable
class RunsUnderNsight(Protocol):
    def under_nsight(self, cases: Sequence[SurveyedCase], words: Collection[str], clock: Clock) -> Measured: ...


class GpuLimits:
    """It is slow, so only a thorough search has it."""

    def __init__(self, search: Search) -> None:
        self._search = search
        self._groups: dict[WorkerGroupKey, list[Trial]] = {}

    def describe(self, trial: Trial) -> None:
        can_run = all(isinstance(source, RunsUnderNsight) for source in trial.sources)
        if self._search.is_thorough and can_run and TIME.name in trial.changes() and _kernels(trial, 1):
            self._groups.setdefault(trial.group_key, []).append(trial)

    def finish(self) -> None:
        """What keeps it from all cases is said once, of the first."""
        if count := sum(map(len, self._groups.values())):
            self._search.progress.stage(f"Asking Nsight Compute what limits the kernels: {words.count(count, 'case')}")
        with contextlib.suppress(OutOfTime):
            for trials in self._groups.values():
                for side in (0, 1):
                    self._search.clock.check()
                    if obstacle := self._measure(trials, side):
                        _profile(trials[0]).no_limits = obstacle
                        return

    def _measure(self, trials: Sequence[Trial], side: int) -> str:
        source = trials[0].sources[side]
        assert isinstance(source, RunsUnderNsight)
        wanted = {_own_word(part.name) for trial in trials for part in _kernels(trial, side)}
        measured = source.under_nsight([trial.sides[side] for trial in trials], wanted, self._search.clock)
        for trial in trials:
            case, parts = trial.sides[side].id, _kernels(trial, side)
            found = measured.limits.get(case, {})
            try:
                limits = dict(zip(cubins.readable_names(list(found)), found.values(), strict=True))
            except Unreadable as error:
                return str(error)
            for part in parts:
                part.limits = limits.get(part.name)
            if case in measured.failures and not measured.obstacle:
                _profile(trial).no_limits = f"it does not run under Nsight Compute: {measured.failures[case][:200]}"
            elif parts and not (measured.obstacle or any(part.limits for part in parts)):
                _profile(trial).no_limits = "Nsight Compute saw none of these kernels"
        return measured.obstacle


def _profile(trial: Trial) -> Profile:
    return trial.profile or Profile()


def _kernels(trial: Trial, side: int) -> list[Part]:
    parts = _profile(trial).after if side else _profile(trial).before
    return [part for part in parts if part.kind == "kernel" and part.count <= _MOST_LAUNCHES]


def _own_word(kernel: str) -> str:
    """One that its mangled name holds too."""
    head = without_parameters(kernel).partition("<")[0]
    return str(re.findall(r"\w+", f"_ {head}")[-1])
