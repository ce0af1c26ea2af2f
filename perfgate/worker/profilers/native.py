"""Where a call spends its time in machine code, and how many instructions it executes."""

from __future__ import annotations

import bisect
import contextlib
import functools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import repeat
from statistics import median
from typing import NamedTuple

from perfgate.common import perf_events
from perfgate.common.perf_events import Event, Refused, Sample
from perfgate.wire.samples import AddressSamples, Hit
from perfgate.worker.backends import gpu
from perfgate.worker.benchmark import Target
from perfgate.worker.isolation.cores import Team
from perfgate.worker.meters.wall import core_wait_seconds
from perfgate.worker.process import clock, tasks
from perfgate.worker.process.mappings import regions

_PERIOD = 37e-6  # seconds between samples; not round, so that it keeps step with nothing
_PIECES = 7
_SHORTEST_APART = 100e-6  # seconds of a call; switching the samples on and off takes several µs
_NEARLY_ALL = 0.8
_MOST_SAMPLES = 5000  # expected in a piece: half of a buffer


def run_calls(target: Target, calls: int, switch: Callable[[bool], object]) -> None:
    """With the switch on for the calls alone, and off for their set-up."""
    for count in repeat(1, calls) if target.setup else [calls]:
        target.prepare()
        with target.entered():
            fn = target.fn
            switch(True)
            for _ in repeat(None, count):
                fn()
            gpu.synchronize()
            switch(False)


def sample_addresses(target: Target, cost: float, least_calls: int, seconds: float, team: Team) -> AddressSamples:
    """It takes about `seconds`, or `least_calls` calls of `cost` seconds each."""
    set_up = _set_up_seconds(target)
    unsampled = AddressSamples(alone=team.is_alone, set_up_seconds=set_up)
    if target.setup and cost < _SHORTEST_APART:
        return replace(unsampled, obstacle="its calls are too short to be sampled apart from their set-up")
    calls = max(least_calls, math.ceil(seconds / _PIECES / (cost + set_up)))
    pieces = max(1, min(_PIECES, round(seconds / calls / (cost + set_up))))
    period = max(_PERIOD, calls * cost / _MOST_SAMPLES)
    try:
        sampled = [_sample(target, calls, period, team.threads) for _ in range(pieces)]
    except Refused as refusal:
        return replace(unsampled, obstacle=str(refusal))
    own = Counter(address for piece in sampled for address in piece.own)
    addresses = own + Counter(address for piece in sampled for address in piece.others)
    outside = median(piece.outside for piece in sampled)  # time that a hypervisor takes away looks like waiting
    alone = (1 - outside) * own.total() >= _NEARLY_ALL * addresses.total()
    instructions = _instructions(target, calls, team.threads)
    return AddressSamples(list(_in_files(addresses)), outside, instructions, alone=alone, set_up_seconds=set_up)


def _set_up_seconds(target: Target) -> float:
    if not target.setup:
        return 0.0
    started = clock.now()
    target.prepare()
    seconds = clock.now() - started
    with target.entered():  # each set-up has its call
        target.run()
    return seconds


class _Piece(NamedTuple):
    own: list[int]  # the addresses of this thread's samples
    others: list[int]
    outside: float  # the share of the time for which the samples do not account


@contextlib.contextmanager
def _events(kind: perf_events.Kind, threads: frozenset[int], period: int = 0) -> Iterator[list[Event]]:
    with contextlib.ExitStack() as stack:
        ids = [0, *threads.intersection(tasks.threads())]
        yield [stack.enter_context(contextlib.closing(Event(kind, thread, period))) for thread in ids]


def _switch_all(events: list[Event], on: bool) -> None:
    for event in events:
        event.switch(on)


def _sample(target: Target, calls: int, period: float, threads: frozenset[int]) -> _Piece:
    elapsed = 0.0

    def switch(on: bool) -> None:
        nonlocal elapsed
        if on:
            elapsed += core_wait_seconds() or 0.0
            elapsed -= clock.now()
        _switch_all(events, on)
        if not on:
            elapsed += clock.now()
            elapsed -= core_wait_seconds() or 0.0

    with _events(perf_events.CPU_CLOCK, threads, round(period * 1e9)) as events:
        run_calls(target, calls, switch)
        own, *rest = ([record.address for record in event.records() if isinstance(record, Sample)] for event in events)
    if elapsed / period > 2 * _MOST_SAMPLES:  # samples that a full buffer has lost would look like waiting
        return _sample(target, calls, elapsed / _MOST_SAMPLES, threads)
    others = [address for thread in rest for address in thread]
    return _Piece(own, others, max(0.0, 1 - (len(own) + len(others)) * period / max(elapsed, period)))


def _instructions(target: Target, calls: int, threads: frozenset[int]) -> float | None:
    with contextlib.suppress(Refused), _events(perf_events.INSTRUCTIONS, threads) as events:
        run_calls(target, calls, functools.partial(_switch_all, events))
        counts = [count for event in events if (count := event.count()) is not None]
        if len(counts) == len(events) and any(counts):
            return sum(counts) / calls
    return None


def _in_files(addresses: Mapping[int, int]) -> Iterator[Hit]:
    mapped = regions()
    starts = [region.start for region in mapped]
    for address, samples in addresses.items():
        region = mapped[bisect.bisect(starts, address) - 1]
        yield Hit(region.file, address - region.start + region.offset, samples)
