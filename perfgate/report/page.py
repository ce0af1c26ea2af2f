"""Self-contained pages: a report's tables and plots, and the baselines' history."""

from __future__ import annotations

import importlib.resources
from collections.abc import Iterable, Sequence
from typing import Any

import jinja2
import markupsafe
import msgspec

from perfgate.model.history import Timeline
from perfgate.model.metrics import METRICS
from perfgate.report.rows import Row
from perfgate.report.summary import Summary, counts, runner_facts

_LIBRARIES = ("d3.min.js", "plot.umd.min.js")


def render_page(summary: Summary) -> str:
    rows = [*summary.notable, *(row for row in summary.rows if not row.needs_attention)]
    runners = [(result.job_name, [counts(result.cases), *runner_facts(result)]) for result in summary.results]
    return _render("report", [_case(row) for row in rows], summary=summary, runners=runners)


def render_history_page(timelines: Sequence[Timeline], warnings: Sequence[str]) -> str:
    return _render("history", timelines, warnings=warnings)


def _render(name: str, data: object, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("perfgate.report"), undefined=jinja2.StrictUndefined, autoescape=True
    )
    vendor = importlib.resources.files("perfgate.report") / "vendor"
    libraries = [markupsafe.Markup((vendor / file).read_text(encoding="utf-8")) for file in _LIBRARIES]
    # Inside a script element only "<" can end the data, and JSON has it nowhere but in strings.
    data = markupsafe.Markup(msgspec.json.encode(data).decode().replace("<", "\\u003c"))
    return environment.get_template(f"{name}.html.j2").render(data=data, libraries=libraries, **values)


def _case(row: Row) -> dict[str, Any]:
    case, (name, metric) = row.case, row.headline
    fields = {
        "id": case.id,
        "label": f"{row.label} ({METRICS[name].label})" if METRICS[name].label else row.label,
        "family": f"{row.operator} {row.dtype}".strip(),
        "runner": row.result.runner,
        "verdict": case.verdict,
        "cells": [row.before, row.after, f"{row.change} {row.margin}".strip(), row.speed_up, row.throughput],
        "unit": "B" if name == "memory" else case.unit or "s",
        "beforeRounds": _short(map(row.shown, metric.before_rounds)),
        "afterRounds": _short(map(row.shown, metric.after_rounds)),
        "remarks": [
            *row.remarks,
            *filter(
                None,
                [
                    case.changed,
                    case.old_mismatch and f"On both sides: {case.old_mismatch}",
                    row.error and f"Error: {row.error}",
                    row.why and f"Why: {row.why}",
                ],
            ),
        ],
        "extra": case.extra,
    }
    numbers = {
        "before": metric.before,
        "after": metric.after,
        "change": metric.change,
        "low": metric.low,
        "high": metric.high,
        "threshold": metric.threshold,
        "speedUp": case.reference_ratio,
        "bytes": case.bytes,
        "timeBefore": case.bytes and row.time.before,
        "timeAfter": case.bytes and row.time.after,
    }
    return fields | {key: float(f"{value:.5g}") for key, value in numbers.items() if value is not None}


def _short(values: Iterable[float | None]) -> list[float]:
    return [float(f"{value:.4g}") for value in values if value]
