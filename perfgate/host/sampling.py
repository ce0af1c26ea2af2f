"""Sampling where a program, and whatever it starts, is in machine code."""

from __future__ import annotations

import contextlib
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from perfgate.common.perf_events import CPU_CLOCK, Event, Mapped, Refused, Sample
from perfgate.wire.samples import AddressSamples, Hit

_LEAST_PERIOD = 50e-6  # seconds
_SAMPLES = 3000  # on one core, which leaves room in its buffer for a longer run


def tally_of(run: Callable[[], object], seconds: float) -> AddressSamples:
    """`run` must start the program from this thread. It is expected to take `seconds`."""
    period = round(1e9 * max(_LEAST_PERIOD, seconds / _SAMPLES))
    with contextlib.ExitStack() as stack:
        try:
            cores = os.sched_getaffinity(0)
            events = [stack.enter_context(contextlib.closing(Event(CPU_CLOCK, 0, period, core))) for core in cores]
        except Refused as refusal:
            return AddressSamples(obstacle=str(refusal))
        run()
        records = [record for event in events for record in event.records()]
    mappings = [record for record in records if isinstance(record, Mapped)]
    return AddressSamples(list(_hits(Counter(record for record in records if isinstance(record, Sample)), mappings)))


def _hits(samples: Counter[Sample], mappings: Sequence[Mapped]) -> Iterator[Hit]:
    for sample, count in samples.items():
        around = [mapped for mapped in mappings if mapped.start <= sample.address < mapped.end]
        # A forked process has its parent's.
        mapped = max(around, key=lambda mapped: mapped.process == sample.process, default=None)
        if mapped and os.path.isfile(mapped.file):
            yield Hit(mapped.file, sample.address - mapped.start + mapped.offset, count)
        else:
            yield Hit("", 0, count)
