"""Splitting work evenly, and in the same way on every machine."""

from __future__ import annotations

import heapq
from collections.abc import Mapping


def split(weights: Mapping[str, float], count: int) -> list[set[str]]:
    """Heaviest first, each to the share that is lightest so far."""
    shares: list[set[str]] = [set() for _ in range(count)]
    loads = [(0.0, 0, index) for index in range(count)]
    for name in sorted(weights, key=lambda name: (-weights[name], name)):
        load, size, index = loads[0]
        shares[index].add(name)
        heapq.heapreplace(loads, (load + weights[name], size + 1, index))
    return shares
