"""How busy other programs keep this process's cores."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Iterable
from pathlib import Path

NOTICED_CORES = 0.3
_LOOK_SECONDS, _GLANCE_SECONDS = 0.1, 0.02  # Linux counts in hundredths of a second


def ticks(stat: str, cores: Iterable[int]) -> dict[str, int]:
    """From the text of /proc/stat."""
    names = {f"cpu{core}" for core in cores}
    ours = [list(map(int, row[1:9])) for row in map(str.split, stat.splitlines()) if row and row[0] in names]
    total, idle, steal = (sum(sum(row[part]) for row in ours) for part in (slice(8), slice(3, 5), slice(7, 8)))
    return {"all": total, "busy": total - idle - steal, "steal": steal}


def busy_cores(seconds: float, stat: Path = Path("/proc/stat")) -> float:
    """Call while perfgate runs nothing. Whatever keeps a core busy then is somebody else."""
    cores = os.sched_getaffinity(0)
    before = ticks(stat.read_text(), cores)
    time.sleep(seconds)
    spent = {name: count - before[name] for name, count in ticks(stat.read_text(), cores).items()}
    return len(cores) * spent["busy"] / spent["all"] if spent["all"] else 0.0


class Load:
    """Each look takes a moment, and serves for a while."""

    def __init__(self) -> None:
        self._looked, self._busy = -math.inf, 0.0

    def others_busy(self, within_seconds: float) -> float:
        """An idle host shows at a glance."""
        if time.monotonic() - self._looked > within_seconds:
            self._busy = busy_cores(_GLANCE_SECONDS) and busy_cores(_LOOK_SECONDS)
            self._looked = time.monotonic()
        return self._busy
