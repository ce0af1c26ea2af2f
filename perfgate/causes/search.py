"""Finding out why cases have changed, after all timing is done, and in a fifth of the check's time."""

from __future__ import annotations

from collections.abc import Sequence

from perfgate.causes.cpu_code import CpuCode
from perfgate.causes.gpu_code import GpuCode
from perfgate.causes.gpu_limits import GpuLimits
from perfgate.causes.interface import Cause, Search
from perfgate.engine.interfaces import Lane
from perfgate.engine.profiles import profiling_order, run_profiles
from perfgate.engine.trial import Trial
from perfgate.host.clock import Clock
from perfgate.progress import Progress

KINDS: tuple[type[Cause], ...] = (GpuCode, CpuCode, GpuLimits)

_SHARE = 1 / 4  # of the time so far, which is a fifth of the whole
_LEAST_SECONDS = 2.0


def explain(
    trials: Sequence[Trial],
    is_thorough: bool,
    architecture: int,
    lane: Lane,
    clock: Clock,
    progress: Progress,
) -> None:
    """Give changed trials their profiles, the worst first. The arguments are as in `Search`."""
    until = clock.elapsed() + max(_LEAST_SECONDS, _SHARE * clock.elapsed())
    changed = sorted(
        (trial for trial in trials if trial.changes() and not trial.has_only_moved), key=lambda trial: trial.rank
    )
    search = Search(changed, is_thorough, until, architecture, clock, progress)
    causes = [kind(search) for kind in KINDS]

    def is_due(trial: Trial) -> bool:
        return is_thorough or trial is changed[0] or search.seconds_left > 0

    def describe(trial: Trial) -> None:
        for cause in causes:
            cause.describe(trial)

    run_profiles(profiling_order(changed, trials), lane, clock, progress, is_due, describe)
    for cause in causes:
        cause.finish()
