"""The benchmarks measure the kernels of ops, never torch's."""

import pytest

from perfgate import Perf
from support.grids import GRIDS, OFF_GRID


@pytest.mark.parametrize("grid", [*GRIDS, "off the grid"])
def test_no_benchmarked_case_is_handed_to_torch(fast_backend, grid):
    largest = 1 << 40 if fast_backend.device == "cuda" else 1 << 27
    points = [point for point in GRIDS.get(grid, OFF_GRID) if point.bytes + point.untouched < largest]
    for point in points:
        if not point.lacks_memory(fast_backend.device, processes=2):
            work, calls = point.make(fast_backend.device), fast_backend.calls
            Perf()(work.ours, reference=work.torchs, check=work.check)
            assert fast_backend.calls == calls + 1, point.label
    assert fast_backend.calls >= max(1, len(points) // 2)
