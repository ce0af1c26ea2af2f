"""When the sides' autotuners disagree.

A tuner that is given the same kernel twice may choose differently by chance, and identical code would then look slower
in every round. So such a kernel is timed with the before side's choice on both sides.
"""

from __future__ import annotations

from collections.abc import Iterator

from perfgate.measure.survey import Found


def _disagreements(before: Found, after: Found) -> Iterator[tuple[str, str, str, bool]]:
    """Each kernel, its two configurations, and whether it is the same kernel."""
    for kernel in sorted(before.tuned.keys() & after.tuned.keys()):
        (old, old_digest), (new, new_digest) = before.tuned[kernel], after.tuned[kernel]
        if old != new:
            yield kernel, old, new, old_digest == new_digest


def pinned_choices(before: Found, after: Found) -> dict[str, str]:
    return {kernel: old for kernel, old, _, same in _disagreements(before, after) if same}


def describe_choices(before: Found, after: Found) -> str:
    return "; ".join(
        f"`{kernel.rpartition('.')[2]}` {_own_part(old, new)} → {_own_part(new, old)}"
        + " (the kernel is unchanged, so both were timed with the first)" * same
        for kernel, old, new, same in _disagreements(before, after)
    )


def _own_part(config: str, other: str) -> str:
    """Triton writes a configuration as `name: value` pairs."""
    return ", ".join(pair for pair in config.split(", ") if pair not in other.split(", ")) or "defaults"
