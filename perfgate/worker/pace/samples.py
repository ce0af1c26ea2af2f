"""Timing a target call by call, or a few calls at a time if they are short."""

from __future__ import annotations

from perfgate.worker.benchmark import Target
from perfgate.worker.meters import Meter
from perfgate.worker.meters.wall import WallMeter
from perfgate.worker.process import clock

# A search is long enough to meet a cost that one call in a hundred pays, 95 times in 100, unless that takes too long.
_SEARCH_SAMPLES, _MOST_SAMPLES = 300, 1000
_SHORTEST_SEARCH, _LONGEST_SEARCH = 0.01, 0.4  # seconds
_SAMPLE_SECONDS = 5e-6
_NOTICED_WAIT = 1e-4  # seconds


class Samples:
    def __init__(self, meter: Meter, target: Target, rough_cost: float) -> None:
        self.meter, self.target = meter, target
        self.calls = max(1, int(_SAMPLE_SECONDS / max(rough_cost + target.setup_seconds, 2e-7)))  # in each
        self.costs: list[float] = []  # seconds a call
        self.seconds = 0.0  # with set-up
        self._waited = self._core_wait()

    def take(self) -> None:
        """A sample that another process has held up is taken without that wait."""
        cost = self.meter.slice(self.target, self.calls, lead_in=False) or 0.0
        self.seconds += (cost + self.target.setup_seconds) * self.calls
        usual = min(self.costs[-3:], default=0.0)
        if (cost - usual) * self.calls > _NOTICED_WAIT:
            earlier, self._waited = self._waited, self._core_wait()
            cost = max(usual, cost - (self._waited - earlier) / self.calls)
        self.costs.append(cost)

    @property
    def make_a_search(self) -> bool:
        enough = len(self.costs) >= _SEARCH_SAMPLES and self.seconds >= _SHORTEST_SEARCH
        return enough or len(self.costs) >= _MOST_SAMPLES or self.seconds >= _LONGEST_SEARCH

    def _core_wait(self) -> float:
        return self.meter.core_wait() if isinstance(self.meter, WallMeter) else 0.0


def plain_loop(seconds: float) -> Target:
    """Even work of about this length, which shows what the machine is doing."""

    def loop(steps: int) -> None:
        for _ in range(steps):
            pass

    started = clock.now()
    loop(2000)
    steps = int(2000 * seconds / (clock.now() - started))
    return Target(lambda: loop(steps), None, None)
