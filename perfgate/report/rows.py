"""A case as a table row, the same for every kind of report."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import PurePosixPath

from perfgate import rounding
from perfgate.judge.status import failure_of
from perfgate.judge.verdicts import SEVERITY
from perfgate.model.metrics import METRICS
from perfgate.model.result import Case, Metric, MetricName, Result
from perfgate.report import units
from perfgate.report.causes import causes

_DTYPE = re.compile(r"(?<![a-z0-9])(b?float\d+\w*|u?int\d+|complex\d+|bool|bf16|fp\d+)(?![a-z0-9])")
_TIMES_SIGN, _JOINING_DASH = re.compile(r"x(?<=\dx)(?=\d)"), re.compile(r"-(?<=\w-)(?=[\w-])")
_NOTABLE_WARM_UP = 0.01  # seconds
_END_OF_PARAMETERS = re.compile(r"\](::|$)")
_IN_SCRIPT = re.compile(r"main(?:\[(.*?)\])?(?:::([^\[]*)(?:\[(.*)\])?(#\d+)?)?")


def _split_id(case: str) -> tuple[str, str]:
    """The operator (the test's name), and what tells its cases apart."""
    module, separator, rest = case.partition("::")
    if not separator:  # another tool's name, such as BM_copy/64 or add[float16 64]
        operator, variant = [*re.split(r"[\[/]", module, maxsplit=1), ""][:2]
        return (operator, variant.removesuffix("]")) if operator and not module.endswith(".py") else (module, "")
    if not module.endswith(".py"):
        return module, rest
    if script := _IN_SCRIPT.fullmatch(rest):
        arguments, operator, values, count = script.groups("")
        return operator or PurePosixPath(module).stem, f"{values}{count} {arguments}".strip()
    path, _, parameters = rest.partition("[")
    operator, names = _split_path(path)
    return operator, f"{names} {_END_OF_PARAMETERS.sub(' ', parameters, count=1)}".strip()


@lru_cache(1024)
def _split_path(path: str) -> tuple[str, str]:
    parts = path.split("::")
    test = next((index for index, part in enumerate(parts) if part.startswith(("test", "bench"))), 0)
    return ".".join([*parts[:test], re.sub(r"^(test|bench)_(?=.)", "", parts[test])]), " ".join(parts[test + 1 :])


@dataclass
class Row:
    case: Case
    result: Result
    label: str = ""  # short, and unique among the report's cases
    time: Metric = field(init=False)
    _parts: tuple[str, str] = field(init=False)

    def __post_init__(self) -> None:
        self.time = self.case.metrics.get("time") or Metric(self.case.verdict, change=self.case.change)
        self._parts = _split_id(self.case.id)

    @property
    def operator(self) -> str:
        return self.case.group or self._parts[0]

    @property
    def short_name(self) -> str:
        if ".py::" not in self.case.id:
            return self.case.id
        variant = _TIMES_SIGN.sub("×", _JOINING_DASH.sub(" ", self._parts[1]))
        return f"{self._parts[0]} {variant}".strip()

    @property
    def dtype(self) -> str:
        match = _DTYPE.search(self._parts[1])
        return match[0] if match else ""

    @cached_property
    def headline(self) -> tuple[MetricName, Metric]:
        """The metric that gave the case its verdict."""
        deciding = ((n, m) for n in METRICS if (m := self.case.metrics.get(n)) and m.verdict == self.case.verdict)
        return next(deciding, ("time", self.time))

    @property
    def other_changes(self) -> list[str]:
        """What moved besides the headline, and always the time."""
        return [
            f"{METRICS[name].label or 'device time'} {units.amount(name, m.before)} → {units.amount(name, m.after)}"
            f"{f' ({units.percent(m.change)})' if m.change is not None else ''}"
            for name, m in self.case.metrics.items()
            if name != self.headline[0] and m.verdict in ("slower", "accepted", "faster") and not self._follows(name, m)
        ]

    def _follows(self, name: MetricName, metric: Metric) -> bool:
        """Call time includes device time, so it says nothing new when it merely moves along."""
        return name == "call_time" and metric.verdict == self.time.verdict

    def shown(self, cost: float | None) -> float | None:
        """The figure as its tool gave it."""
        return 1 / cost if cost and self.case.bigger_is_better else cost

    def amount(self, name: MetricName, cost: float | None) -> str:
        return units.figure(self.shown(cost), self.case.unit) if self.case.unit else units.amount(name, cost)

    @property
    def before(self) -> str:
        return self.amount(self.headline[0], self.headline[1].before)

    @property
    def after(self) -> str:
        return self.amount(self.headline[0], self.headline[1].after)

    @property
    def change(self) -> str:
        return units.percent(self.headline[1].change)

    @property
    def margin(self) -> str:
        return units.margin(self.headline[1].low, self.headline[1].high)

    @property
    def speed_up(self) -> str:
        """Over the reference; before and after, if the time changed."""
        ratio, time = self.case.reference_ratio, self.time
        if ratio and time.change is not None and time.verdict in ("slower", "accepted", "faster"):
            return f"{units.times(ratio * (1 + time.change))} → {units.times(ratio)}"
        return units.times(ratio)

    @property
    def error(self) -> str:
        """In epsilons; before and after, if they differ."""
        sides = (
            rounding.epsilons(side) for side in (self.case.error_before, self.case.error_after) if side is not None
        )
        text = " → ".join(dict.fromkeys(sides))
        return text and f"{text} ε"

    @property
    def throughput(self) -> str:
        return units.throughput(self.case, self.time.after)

    @property
    def reference_time(self) -> float | None:
        return self.case.reference_ratio * self.time.after if self.case.reference_ratio and self.time.after else None

    @property
    def peers(self) -> str:
        """The lines of other libraries that its script times."""
        parts = [
            [label, units.seconds(time), *(f"({rate})" for rate in filter(None, [units.throughput(self.case, time)]))]
            for label, time in sorted(self.case.references.items(), key=lambda item: item[1])
        ]
        return ", ".join(map(" ".join, parts))

    @property
    def remarks(self) -> list[str]:
        ungated = ["report-only: the configuration keeps this from failing the gate"] * self.case.report_only
        doubt = self.case.too_good and f"too good to be true: {self.case.too_good}"
        tuning = self.case.tuning and f"the sides chose different configurations: {self.case.tuning}"
        first = filter(
            None, [self.case.message, *(f"a probe warns: {text}" for text in self.case.cautions), doubt, tuning]
        )
        return [*first, *self.other_changes, *self.case.notes, *filter(None, [self.warm_up]), *ungated]

    @property
    def warm_up(self) -> str:
        before, after = self.case.warm_up_before, self.case.warm_up_after
        if max(before or 0, after or 0) < _NOTABLE_WARM_UP:
            return ""
        sides = [before, after] if self.case.change is not None else [after]
        return f"warm-up, not counted in its time: {' → '.join(units.seconds(side) or 'none' for side in sides)}"

    @cached_property
    def why(self) -> str:
        return "; ".join(causes(self.case))

    @property
    def needs_attention(self) -> bool:
        """It belongs above the fold."""
        quiet = self.case.verdict in ("unchanged", "inconclusive", "skipped", "new")
        suspicious = self.case.verdict == "inconclusive" and (self.headline[1].change or 0) > (
            self.headline[1].threshold or 0
        )
        return not quiet or suspicious or bool(failure_of(self.case) or self.case.too_good or self.case.cautions)

    @property
    def rank(self) -> tuple[bool, bool, int, float]:
        """Worst first."""
        change = self.headline[1].change
        gates = bool(failure_of(self.case)) and not self.case.report_only
        is_old = self.case.verdict == "wrong" and not self.case.metrics and bool(self.case.old_mismatch)
        return not gates, is_old, SEVERITY.index(self.case.verdict), -abs(1e30 if change is None else change)
