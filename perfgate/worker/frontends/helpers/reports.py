"""Triton's `perf_report`, which knows the names of the cases that its function times, and their throughput."""

from __future__ import annotations

import functools
import math
import numbers
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

from perfgate.wire.protocol import Work
from perfgate.worker.frontends.helpers.words import Name, texts_of
from perfgate.worker.process.import_hooks import when_imported

_RATE = re.compile(r"\b([KMGTP])(i?)(B ?/ ?s|Bps|FLOP)", re.IGNORECASE)


@dataclass
class Point:
    """One call of a marked function."""

    name: Name
    timed: list[tuple[str, float]] = field(default_factory=list)  # its cases, with their seconds


class Reports:
    def __init__(self, count: Callable[[Work], None]) -> None:
        self.point: Point | None = None
        self._count = count

    def take_over(self) -> None:
        when_imported("triton.testing", self._take_class)

    def _take_class(self, testing: ModuleType) -> None:
        """The function is wrapped, and not `run`, since some projects go through a mark's values themselves."""
        construct = testing.Mark.__init__

        def constructed(mark: Any, fn: Callable[..., Any], benchmarks: Any) -> None:
            construct(mark, self._marked(mark, fn), benchmarks)

        testing.Mark.__init__ = constructed

    def _marked(self, mark: Any, fn: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(fn)
        def marked(*args: Any, **keywords: Any) -> Any:
            __tracebackhide__ = True
            plots = mark.benchmarks if isinstance(mark.benchmarks, list | tuple) else [mark.benchmarks]
            plot = next((plot for plot in plots if _is_drawing(plot, keywords)), None)
            point = plot and Point(_name(plot, getattr(fn, "__name__", ""), keywords))
            outer, self.point = self.point, point
            try:
                figure = fn(*args, **keywords)
            finally:
                self.point = outer
            if plot and point and len(point.timed) == 1 and (work := work_of(plot.ylabel, figure, *point.timed[0])):
                self._count(work)
            return figure

        return marked


def _is_drawing(plot: Any, keywords: Mapping[str, Any]) -> bool:
    def same(name: str, value: object) -> bool:
        return name in keywords and (keywords[name] is value or texts_of("", keywords[name]) == texts_of("", value))

    def is_at(x: Any) -> bool:
        values = x if isinstance(x, list | tuple) else [x] * len(plot.x_names)
        return all(map(same, plot.x_names, values))

    fixed = all(same(name, value) for name, value in plot.args.items())
    return fixed and any(same(plot.line_arg, line) for line in plot.line_vals) and any(map(is_at, plot.x_vals))


def _name(plot: Any, function: str, keywords: Mapping[str, Any]) -> Name:
    head = plot.plot_name or function
    line, said = keywords[plot.line_arg], set(re.findall(r"[a-z]+|\d+", head.lower()))
    values = []
    for name, value in keywords.items():
        in_head = set(re.findall(r"[a-z]+|\d+", "-".join(texts_of("", value)).lower())) <= said
        if name != plot.line_arg and not (name in plot.args and in_head):
            values += texts_of(name, value)
    title = plot.line_names[list(plot.line_vals).index(line)] if line in plot.line_vals else ""
    return Name(head, "-".join(texts_of(plot.line_arg, line)) or str(title), tuple(values))


def work_of(label: object, figure: Any, case: str, seconds: float) -> Work | None:
    """From a rate that the script computed from these seconds, if its axis is labelled as one."""
    figure = figure[0] if isinstance(figure, list | tuple) and figure else figure
    rate = _RATE.search(str(label))
    if not (rate and isinstance(figure, numbers.Real) and 0 < float(figure) < math.inf):
        return None
    if any(math.isclose(figure, seconds * scale, rel_tol=1e-6) for scale in (1, 1e3, 1e6)):  # the label is wrong
        return None
    amount = float(figure) * seconds * (1024 if rate[2] else 1000) ** ("KMGTP".index(rate[1].upper()) + 1)
    return Work(case, flops=amount) if rate[3].upper() == "FLOP" else Work(case, bytes=amount)
