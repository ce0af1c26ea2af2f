"""Whether a difference in time belongs only to the layout that a build happened to get."""

from __future__ import annotations

from msgspec.structs import replace

from perfgate.judge.paired import judge_series
from perfgate.model.evidence import Timing
from perfgate.model.metrics import TIME
from perfgate.model.result import Metric
from perfgate.stats.rule import decide, looks_no_worse, seems_changed


def with_layouts(time: Metric, timing: Timing) -> Metric:
    """`time` is that of the timing's own series."""
    if timing.as_built is None:
        return replace(time, verdict="moved") if timing.has_only_moved else time
    built, series = judge_series(timing.as_built), timing.series[TIME.name]
    if timing.has_only_moved or (seems_changed(timing.as_built.logs, series.limit) and _is_gone(time, timing)):
        return replace(built, verdict="moved", as_built=built.change, over_layouts=time.change)
    return replace(time, as_built=built.change, over_layouts=time.change)


def _is_gone(time: Metric, timing: Timing) -> bool:
    series = timing.series[TIME.name]
    decision = decide(series.logs, series.limit, series.proven)
    is_over = looks_no_worse(series.logs, series.limit) or (decision.settled and not decision.suspect)
    return time.verdict in ("unchanged", "inconclusive") and is_over
