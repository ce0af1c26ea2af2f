"""What the importers share in making readings: outcomes, units and their error."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import stdev

from perfgate.model.config import Better
from perfgate.model.reading import Reading

_SECONDS = {"ps": 1e-12, "ns": 1e-9, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "": 1.0}
_SPELLED = {"nano": "n", "micro": "u", "milli": "m", "seconds": "s", "second": "s", "secs": "s", "sec": "s"}
_BYTES = re.compile(r"(?P<prefix>k|m|g|t|kilo|mega|giga|tera)?(?P<binary>i)?(?-i:B|[bB]ytes?)", re.IGNORECASE)
_RATE = re.compile(r"(?P<amount>.*?)\s*(?:/|per\s)\s*(?P<time>\w+)")


class FormatError(Exception):
    """Says where in the file, and what is wrong. The caller adds the file's name."""


@dataclass(frozen=True)
class TimedSeveralWays(Reading):
    """The preferred time of a case, with the others to fall back on. `version` tells the ways apart."""

    others: Sequence[Reading] = ()


def failed(name: str, message: str) -> Reading:
    return Reading(name, outcome="error", message=message)


def unfinished(name: str) -> Reading:
    return failed(name, "it started and has no result")


def skipped(name: str, message: str) -> Reading:
    return Reading(name, outcome="skipped", message=message)


def seconds_in(unit: str) -> float | None:
    short = re.sub("|".join(_SPELLED), lambda word: _SPELLED[word[0]], unit.strip().lower())
    return _SECONDS.get(short) if short else None


def in_unit(reading: Reading, unit: str) -> Reading:
    """Convert times, sizes and rates, so that a unit may change. Only times and rates have a direction."""
    unit, rate = unit.strip(), _RATE.fullmatch(unit.strip())
    better: Better | None = None
    if scale := seconds_in(rate["amount"] if rate and not seconds_in(rate["time"]) else unit):  # also ns/iter
        unit, better = "", "smaller"
    elif rate and (period := seconds_in(rate["time"])):
        scale, amount = _size(rate["amount"])
        scale, unit, better = scale / period, f"{amount}/s", "bigger"
    else:
        scale, unit = _size(unit or "units")
        better = "bigger" if re.fullmatch(r"[kmgtp]?(flops|hz|bps|fps|qps|iops)", unit, re.IGNORECASE) else None
    samples = [sample * scale for sample in reading.samples]
    return replace(reading, value=reading.value * scale, samples=samples, unit=unit, better=better)


def _size(unit: str) -> tuple[float, str]:
    if not (size := _BYTES.fullmatch(unit)):
        return 1.0, unit
    power = "bkmgt".index((size["prefix"] or "b")[0].lower())
    return (1024.0 if size["binary"] else 1000.0) ** power, "B"


def relative(deviation: float | None, value: float | None) -> float | None:
    return abs(deviation / value) if deviation is not None and value and math.isfinite(deviation / value) else None


def without_zero_samples(reading: Reading) -> Reading:
    """A run can come out as zero, on a coarse timer or less an overhead. It has no logarithm, so keep the spread."""
    zeros = sum(sample == 0 for sample in reading.samples)
    others = replace(reading, samples=[sample for sample in reading.samples if sample]) if zeros else None
    if not others or others.fault or 2 * zeros >= len(reading.samples):
        return reading
    spread, count = relative(stdev(reading.samples), reading.value), len(reading.samples)
    return replace(reading, samples=(), spread=spread, count=count, message=f"{zeros} of its {count} samples read zero")
