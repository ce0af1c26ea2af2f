"""One benchmark's figure, as any tool gives it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from perfgate.model.config import Better


@dataclass(frozen=True)
class Reading:
    id: str
    value: float = math.nan
    unit: str = ""  # none: seconds
    better: Better | None = "smaller"  # None: the file does not say
    samples: Sequence[float] = ()
    spread: float | None = None  # one sample's relative standard deviation, where the samples are not kept
    count: int = 1
    resolution: float = 0.0  # a step of the tool's timer
    outcome: Literal["ok", "error", "wrong", "skipped"] = "ok"
    message: str = ""
    version: str = ""  # of the benchmark's own code
    reference: float | None = None  # the time of what the tool compares with, such as torch
    bytes: float | None = None
    label: str = ""  # what the benchmark says of itself

    @property
    def fault(self) -> str:
        """Why the figure cannot be used, though the tool gave it as good."""
        bad = next((value for value in (self.value, *self.samples) if not 1e-30 < value < 1e30), None)
        return "" if bad is None else f"its value is {bad:g}, which is no measurement"

    def cost(self, value: float) -> float:
        """What rises when the benchmark gets worse."""
        return 1 / value if self.better == "bigger" else value
