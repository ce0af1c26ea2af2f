"""Percentages as people write them."""

from __future__ import annotations

import re

_PERCENT = re.compile(r"\s*(\d+(?:\.\d*)?|\.\d+)\s*%\s*")


def parse_percent(value: object) -> float:
    """Turn `"5%"` into 0.05. A bare number is refused: 0.5 could mean half a percent or fifty."""
    match = _PERCENT.fullmatch(value) if isinstance(value, str) else None
    if not match:
        raise ValueError(f"{value!r} is not a percentage; write it with its sign, such as 2% or 0.5%")
    if float(match[1]) == 0:
        raise ValueError(f"{value!r} can never be met; use a percentage above zero")
    return float(match[1]) / 100
