"""Which thresholds and failures apply to a case. Of the two sides' settings, the stricter holds."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from perfgate.model import case_id
from perfgate.model.config import Config, MovedCode, Rules
from perfgate.model.metrics import ALL_METRICS, HOST_MEMORY, TIME, MetricSpec
from perfgate.model.result import Failure


def _defaults() -> dict[MetricSpec, float]:
    return {metric: metric.threshold for metric in ALL_METRICS if metric.threshold}


@dataclass(frozen=True)
class Limits:
    thresholds: Mapping[MetricSpec, float] = field(default_factory=_defaults)  # one with none is shown, never failed
    gates_doubled_memory: bool = True  # which holds until a threshold takes its place
    fail_on: frozenset[Failure] = frozenset({"slower", "wrong", "incomplete", "changed"})
    moved_code: MovedCode = "warn"

    @property
    def threshold(self) -> float:
        return self.thresholds[TIME]


def _apply(limits: Limits, rules: Rules) -> Limits:
    thresholds = {**limits.thresholds, **{metric: own for metric in ALL_METRICS if (own := rules.threshold_of(metric))}}
    fail_on = limits.fail_on if rules.fail_on is None else frozenset(rules.fail_on)
    return Limits(thresholds, HOST_MEMORY not in thresholds, fail_on, rules.moved_code or limits.moved_code)


def limits_for(config: Config, runner: str, case: str | None = None, own_threshold: float | None = None) -> Limits:
    """One side's limits for a case, or with no case, for the run as a whole."""
    limits = _apply(Limits(), config)
    for override in config.overrides:
        covers = override.cases == "*" or (case is not None and case_id.matches(override.cases, case))
        if covers and case_id.matches(override.runner, runner):
            limits = _apply(limits, override)
    if own_threshold is None:
        return limits
    timed = {
        metric: max(own_threshold, usual) for metric, usual in limits.thresholds.items() if metric.taken == "turns"
    }
    return replace(limits, thresholds={**limits.thresholds, **timed, TIME: own_threshold})


def stricter(before: Limits, after: Limits) -> Limits:
    tightest = {metric: min(old, after.thresholds.get(metric, old)) for metric, old in before.thresholds.items()}
    return Limits(
        {**after.thresholds, **tightest},
        before.gates_doubled_memory or after.gates_doubled_memory,
        before.fail_on | after.fail_on,
        "warn" if before.moved_code == after.moved_code == "warn" else "fail",
    )


def loosenings(before: Limits, after: Limits) -> list[str]:
    """The ways in which `after` is laxer, in words."""
    found = []
    for metric in ALL_METRICS:
        old, new = before.thresholds.get(metric), after.thresholds.get(metric)
        if old is not None and (new is None or new > old):
            found.append(f"{metric.setting} {old * 100:g}% → {'none' if new is None else f'{new * 100:g}%'}")
    if before.gates_doubled_memory and (laxer := after.thresholds.get(HOST_MEMORY, 0.0)) > 1:
        found.append(f"{HOST_MEMORY.setting} 100% → {laxer * 100:g}%")
    if dropped := sorted(before.fail_on - after.fail_on):
        found.append(f"fail_on drops {', '.join(dropped)}")
    if (before.moved_code, after.moved_code) == ("fail", "warn"):
        found.append("moved_code fail → warn")
    return found
