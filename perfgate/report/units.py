"""Numbers as reports show them."""

from __future__ import annotations

import math

from perfgate.model.metrics import METRICS, MetricName
from perfgate.model.result import Case


def _three_digits(value: float) -> str:
    if not math.isfinite(value):
        return "∞"
    rounded = float(f"{value:.3g}")
    decimals = max(0, 2 - math.floor(math.log10(rounded))) if rounded > 0 else 0
    return f"{value:,.{min(decimals, 6)}f}"


def seconds(value: float | None) -> str:
    if value is None:
        return ""
    scale, unit = next(
        (s, u) for s, u in ((1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")) if value >= 0.9995 * s or u == "ns"
    )
    return f"{_three_digits(value / scale)} {unit}"


def size(value: float | None) -> str:
    if value is None:
        return ""
    for power, unit in ((30, "GiB"), (20, "MiB"), (10, "KiB")):
        if value >= 1 << power:
            return f"{_three_digits(value / (1 << power))} {unit}"
    return f"{value:.0f} B"


def amount(name: MetricName, value: float | None) -> str:
    return size(value) if METRICS[name].unit == "B" else seconds(value)


def figure(value: float | None, unit: str) -> str:
    """In another tool's unit."""
    if value is None or unit == "B":
        return size(value)
    return f"{_three_digits(value / 1e9)} GB/s" if unit == "B/s" else f"{_three_digits(value)} {unit}"


def percent(change: float | None) -> str:
    if change is None:
        return ""
    return "0.0%" if abs(change) < 0.0005 else f"{change:+,.1%}".replace("-", "−")


def share(value: float) -> str:
    """A threshold."""
    return f"{float(f'{value * 100:.3g}'):,g}%"


def interval(low: float, high: float) -> str:
    """Its ends, in percentage points. They need not lie evenly about the estimate."""
    return " to ".join(percent(end).removesuffix("%") for end in (low, high))


def times(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:,.2f}×" if ratio >= 0.1 else f"{ratio:.2g}×"


def rates(case: Case, time: float | None) -> dict[str, float]:
    """Those that its declared work gives, by their units."""
    work = {"GB/s": (case.bytes, 1e9), "TFLOP/s": (case.flops, 1e12), "items/s": (case.items, 1)}
    return {unit: amount / time / scale for unit, (amount, scale) in work.items() if amount and time}


def rate(value: float, unit: str) -> str:
    if unit != "items/s":
        return f"{_three_digits(value)} {unit}"
    scale, prefix = next((s, p) for s, p in ((1e9, "G"), (1e6, "M"), (1e3, "k"), (1, "")) if value >= s or s == 1)
    return f"{_three_digits(value / scale)}{prefix} {unit}"


def throughput(case: Case, time: float | None) -> str:
    return ", ".join(rate(value, unit) for unit, value in rates(case, time).items())
