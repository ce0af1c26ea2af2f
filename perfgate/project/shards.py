"""`--shard I/N`: which tests are this job's. A test stays whole, so that its set-up runs on one machine only."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from statistics import fmean, median

from perfgate.model import case_id
from perfgate.model.baseline import Baselines
from perfgate.model.result import Shard
from perfgate.model.shares import split


class Sharding:
    def __init__(
        self, index: int, count: int, tests: Sequence[str], baselines: Baselines, together: Sequence[str] = ()
    ) -> None:
        """The tests of `together` go to one shard."""
        durations = _durations(tests, baselines)
        for test in together[1:]:
            durations[together[0]] += durations.pop(test)
        shares = [
            {*share, *together} if together and together[0] in share else {*share} for share in split(durations, count)
        ]
        self._tests, self._own = set(tests), shares[index - 1]
        plan = hashlib.sha256(repr([sorted(share) for share in shares]).encode(errors="replace")).hexdigest()[:16]
        self.shard = Shard(index, count, plan)
        self.idle = bool(tests) and not self._own

    def owns(self, case: str) -> bool:
        """The first shard also answers for baselines whose test is gone."""
        test = case_id.test_of(case, self._tests)
        return test in self._own if test else self.shard.index == 1


def _durations(tests: Sequence[str], baselines: Baselines) -> dict[str, float]:
    """Over all machines, because one runner's shards may land on different ones and must still agree."""
    known = set(tests)
    by_machine: dict[str, dict[str, float]] = {}
    for machine, entries in sorted(baselines.items()):
        for case, entry in entries.items():
            if entry.duration and (test := case_id.test_of(case, known)):
                totals = by_machine.setdefault(test, {})
                totals[machine] = totals.get(machine, 0) + entry.duration
    recorded = {test: fmean(totals.values()) for test, totals in by_machine.items()}
    usual = median(recorded.values()) if recorded else 1.0
    return {test: recorded.get(test, usual) for test in tests}
