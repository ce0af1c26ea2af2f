"""Which thresholds and failures apply to a case. Of the two sides' settings, the stricter holds."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace

from perfgate.model import case_id
from perfgate.model.config import Config, MovedCode, Rules
from perfgate.model.metrics import CALL_TIME, MEMORY, TIME, MetricSpec
from perfgate.model.result import Failure


@dataclass(frozen=True)
class Limits:
    threshold: float = TIME.threshold
    call_time_threshold: float = CALL_TIME.threshold
    memory_threshold: float = MEMORY.threshold
    first_call_threshold: float | None = None  # None: shown, never failed
    build_time_threshold: float | None = None
    host_memory_threshold: float | None = None
    gates_doubled_memory: bool = True  # which holds until a threshold takes its place
    import_time_threshold: float | None = None
    fail_on: frozenset[Failure] = frozenset({"slower", "wrong", "incomplete"})
    moved_code: MovedCode = "fail"

    def of(self, metric: MetricSpec) -> float:
        return float(getattr(self, metric.setting))


_THRESHOLDS = [field.name for field in fields(Limits) if field.name.endswith("threshold")]


def _apply(limits: Limits, rules: Rules) -> Limits:
    limits = replace(limits, **{name: getattr(rules, name) for name in _THRESHOLDS if getattr(rules, name)})
    limits = replace(limits, moved_code=rules.moved_code or limits.moved_code)
    limits = replace(limits, gates_doubled_memory=limits.host_memory_threshold is None)
    return limits if rules.fail_on is None else replace(limits, fail_on=frozenset(rules.fail_on))


def limits_for(config: Config, runner: str, case: str | None = None, own_threshold: float | None = None) -> Limits:
    """One side's limits for a case, or with no case, for the run as a whole."""
    limits = _apply(Limits(), config)
    for override in config.overrides:
        covers = override.cases == "*" or (case is not None and case_id.matches(override.cases, case))
        if covers and case_id.matches(override.runner, runner):
            limits = _apply(limits, override)
    if own_threshold is None:
        return limits
    return replace(limits, threshold=own_threshold, call_time_threshold=max(own_threshold, limits.call_time_threshold))


def stricter(before: Limits, after: Limits) -> Limits:
    tightest = {
        name: min((value for side in (before, after) if (value := getattr(side, name)) is not None), default=None)
        for name in _THRESHOLDS
    }
    moved_code: MovedCode = "warn" if before.moved_code == after.moved_code == "warn" else "fail"
    doubled, fail_on = before.gates_doubled_memory or after.gates_doubled_memory, before.fail_on | after.fail_on
    limits = Limits(gates_doubled_memory=doubled, fail_on=fail_on, moved_code=moved_code)
    return replace(limits, **tightest)  # type: ignore[arg-type]


def loosenings(before: Limits, after: Limits) -> list[str]:
    """The ways in which `after` is laxer, in words."""
    found = []
    for name in _THRESHOLDS:
        old, new = getattr(before, name), getattr(after, name)
        if old is not None and (new is None or new > old):
            found.append(f"{name} {old * 100:g}% → {'none' if new is None else f'{new * 100:g}%'}")
    if before.gates_doubled_memory and (after.host_memory_threshold or 0) > 1:
        found.append(f"host_memory_threshold 100% → {(after.host_memory_threshold or 0) * 100:g}%")
    if dropped := sorted(before.fail_on - after.fail_on):
        found.append(f"fail_on drops {', '.join(dropped)}")
    if (before.moved_code, after.moved_code) == ("fail", "warn"):
        found.append("moved_code fail → warn")
    return found
