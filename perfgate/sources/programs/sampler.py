"""A program's runs, as the engine sees them."""

from __future__ import annotations

from collections.abc import Callable

from perfgate.engine.interfaces import Contention, Pending, SamplerError, Slice, Warmth
from perfgate.model.evidence import SurveyedCase
from perfgate.model.reading import Reading
from perfgate.model.result import Part
from perfgate.wire.cases import MeterName, Timer
from perfgate.wire.protocol import View
from perfgate.wire.samples import AddressSamples


class Runs:
    """A sampler that runs each program once, at its turn in that program's first case."""

    def __init__(
        self,
        run: Callable[[str], dict[str, Reading]],
        sample: Callable[[SurveyedCase], AddressSamples | None],
        side: str,
        on_close: Callable[[], None],
    ) -> None:
        self._run, self._sample, self._side, self._on_close = run, sample, side, on_close
        self._readings: dict[str, dict[str, Reading]] = {}
        self._case: SurveyedCase

    def enter(self, case: SurveyedCase, patience: float) -> Pending[None]:
        self._case = case
        return lambda: None

    def warm(self, timer: Timer, device: str | None, expected: float) -> Warmth:
        return Warmth(expected, threaded=True, measures_itself=True, roams=True)

    def begin(self, meter: MeterName, device: str | None, core: int | None, placements: int) -> Pending[None]:
        return lambda: None

    def slice(self, work: Slice) -> Pending[float | None]:
        return self._figure

    def end(self) -> Pending[list[float]]:
        return lambda: [self._figure()]

    def contention(self) -> Contention:
        return Contention()

    def stall_share(self, meter: MeterName, device: str | None, expected: float) -> float:
        return 0.0

    def profile(self, view: View, calls: int, core: int | None) -> list[Part]:
        return []

    def sample(self, cost: float, least_calls: int, seconds: float, core: int | None) -> AddressSamples | None:
        return self._sample(self._case)

    def printed(self) -> int:
        return 0

    def close(self, gracefully: bool) -> Pending[None]:
        return self._on_close

    def _figure(self) -> float:
        program = self._case.test
        if program not in self._readings:
            self._readings[program] = self._run(program)
        reading = self._readings[program].get(self._case.id)
        if reading is None:
            raise SamplerError(
                self._side, "the program printed it once and not again", remedy="give cases names that never vary"
            )
        if fault := fault_of(reading):
            raise SamplerError(self._side, fault)
        return reading.cost(reading.value)


def fault_of(reading: Reading) -> str:
    if reading.outcome != "ok":
        return reading.message or f"the program reports it as {reading.outcome}"
    unknown = f"its unit is {reading.unit}; say under `better` whether smaller or bigger is"
    return reading.fault or ("" if reading.better else unknown)
