"""Typical pull requests against ops, each as edits of today's code and the verdicts that it must get."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from perfgate import Result
from perfgate.model.result import Case

Edit = Callable[[Path], None]
KERNELS = "ops/csrc/kernels"
GPU = "ops/src/ops/gpu"


@dataclass(frozen=True)
class PullRequest:
    title: str
    selection: Sequence[str]  # arguments of `perfgate check`
    expected: str
    holds: Callable[[Result], bool]
    before: Sequence[Edit] = ()
    after: Sequence[Edit] = ()
    on_gpu: bool = True  # if there is one


def replace(file: str, old: str, new: str) -> Edit:
    def edit(root: Path) -> None:
        text = (root / file).read_text()
        if old not in text:
            raise SystemExit(f"{file} no longer holds {old!r}; update {Path(__file__).name}")
        (root / file).write_text(text.replace(old, new))

    return edit


def move_half_comparisons(root: Path) -> None:
    source = root / KERNELS / "compare/vector.h"
    text = source.read_text()
    start, end = text.index("#define RELATE("), text.index("SPECIALISED vu8 relate(")
    source.with_name("relations.h").write_text(f'#pragma once\n\n#include "kernels/half.h"\n\n{text[start:end]}')
    source.write_text(f'{text[:start]}#include "kernels/compare/relations.h"\n\n{text[end:]}')


def named(result: Result, *words: str) -> list[Case]:
    return [case for case in result.cases if any(word in case.id for word in words)]


def all_are(verdict: str, cases: Sequence[Case]) -> bool:
    return bool(cases) and all(case.verdict == verdict for case in cases)


def none_slower(cases: Sequence[Case]) -> bool:
    return bool(cases) and all(case.verdict in ("faster", "unchanged", "inconclusive") for case in cases)


def mean_change(cases: Sequence[Case]) -> float:
    return math.expm1(fmean(math.log1p(case.change or 0) for case in cases))


SCALAR_FILL = replace(
    f"{KERNELS}/fill/vector.h",
    "    if (bytes < VECTOR_BYTES) {",
    """\
    if (bytes % 2 == 0) {
        volatile uint16_t *element = out;  // volatile keeps the compiler from vectorising the loop
        for (size_t i = 0; i < bytes / 2; i++) element[i] = (uint16_t)(pattern >> i % 4 * 16);
        return;
    }
    if (bytes < VECTOR_BYTES) {""",
)

PULL_REQUESTS = {
    "gather": PullRequest(
        "Gather along rows, with coalesced reads and writes",
        ["tests/perf/test_gather.py"],
        "every large case is faster",
        lambda result: all_are("faster", named(result, "1024x1024", "4096x4096")),
        before=[
            replace(f"{GPU}/gathering.py", "_by_rows(*problem) or _by_strips(*problem) or ", ""),
            replace(f"{GPU}/gathering.py", "widest=64 if across else None", "widest=1"),
            replace(
                f"{KERNELS}/gather/vector.h",
                "    switch (size) {",
                """\
    for (size_t start = 0; start < 32; start++)  // neighbouring elements are 32 steps apart
        for (size_t i = start; i < n; i += 32)
            if (!serial_kernels.gather((char *)out + i * size, row, width, index + i, 1, size)) return false;
    if (n) return true;
    switch (size) {""",
            ),
        ],
    ),
    "randn": PullRequest(
        "Keep several groups of randn in flight",
        ["tests/perf/test_randn.py", "--level=comprehensive", "-k", "not like and (64x64 or 4096x4096) and not bfloat"],
        "the large cases are faster, and nothing is slower at 64×64",
        lambda result: all_are("faster", named(result, "4096x4096")) and none_slower(named(result, "64x64")),
        before=[
            replace(f"{GPU}/normal.py", "_MOST_GROUPS = 2048", "_MOST_GROUPS = 128"),
            replace(
                f"{KERNELS}/randn/vector.h", "CHAINS = 2, BATCH_VECTORS = 128 / LANES", "CHAINS = 1, BATCH_VECTORS = 1"
            ),
        ],
    ),
    "fill": PullRequest(
        "Fill with vector stores, not one 16-bit element at a time",
        ["tests/perf/test_fill.py"],
        "every case is faster",
        lambda result: all_are("faster", result.cases),
        before=[SCALAR_FILL],
        on_gpu=False,
    ),
    "dequantize": PullRequest(
        "Unroll the dequantize loop",
        ["tests/perf/test_rowwise.py", "--level=comprehensive", "-k", "float16 and not bfloat16 and (100x or 1000x)"],
        "some shapes are faster, and the mean gain is 2 to 10%",
        lambda result: any(c.verdict == "faster" for c in result.cases) and -0.10 <= mean_change(result.cases) <= -0.02,
        before=[
            replace(f"{KERNELS}/rowwise/vector.h", "!single && i + 4 * LANES < columns", "false"),
            replace(f"{KERNELS}/rowwise/vector.h", "!single && i + 2 * LANES < columns", "false"),
            replace(
                f"{KERNELS}/rowwise/vector.h",
                "if (!single && i + LANES < columns)",
                "for (; !single && i + LANES < columns; i += LANES)",
            ),
        ],
        on_gpu=False,
    ),
    "move": PullRequest(
        "Move the compare kernels' relations to a file of their own",
        ["tests/perf/test_compare.py"],
        "nothing is slower, and both builds are timed",
        lambda result: none_slower(result.cases) and bool(result.build_before and result.build_after),
        after=[move_half_comparisons],
        on_gpu=False,
    ),
    "last-element": PullRequest(
        "Fill with vector stores, and miss the last element",
        ["tests/perf/test_fill.py"],
        "every case is wrong",
        lambda result: all_are("wrong", result.cases),
        before=[SCALAR_FILL],
        after=[
            replace(
                f"{KERNELS}/fill/vector.h",
                "    // Both ends are",
                "    bytes -= 2 * (bytes > 1024);\n    // Both ends are",
            )
        ],
        on_gpu=False,
    ),
}
