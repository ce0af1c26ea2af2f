"""A change may not replace what times it or vouches for its result. The before side shows what is usual."""

from __future__ import annotations

from collections.abc import Iterator

from perfgate.judge.findings import Finding
from perfgate.model import words
from perfgate.model.evidence import Evidence

_MOST_NAMED = 3


def judge_replacements(evidence: Evidence) -> Iterator[Finding]:
    """An edited benchmark runs on both sides. It may bring a frozen clock with it, but not another gate."""
    timings = filter(None, [evidence.timing, evidence.old_timing])
    paired = [timing.replaced for timing in timings if len(timing.replaced) == 2]
    names = {name for before, after in paired for name in after - before}
    if (usual := evidence.replaced_by_the_base) is not None and evidence.timing and evidence.timing.replaced:
        names.update(name for name in evidence.timing.replaced[-1] - usual if name.startswith("perfgate."))
    if names:
        named = words.listed([f"`{name}`" for name in sorted(names)], _MOST_NAMED)
        yield Finding(
            "wrong",
            f"the after side replaces {named} and the before side does not, so neither its time nor its result "
            "can be trusted; leave the clocks, the gate and the reference's functions as they are",
        )
