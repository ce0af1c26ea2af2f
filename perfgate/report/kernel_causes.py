"""How a GPU kernel's machine code has changed, and what limits it, in words."""

from __future__ import annotations

from collections.abc import Iterator

from perfgate.model.result import KernelChange, KernelCode, KernelLimits

_ACCESSES = {
    "LDG": "global loads",
    "STG": "global stores",
    "LDGSTS": "copies to shared memory",
    "LDS": "shared loads",
    "STS": "shared stores",
}
_SPILLS = ("LDL", "STL")
_SHOWN = 3


def code_changes(change: KernelChange) -> list[str]:
    """Counts are of instructions in the code, and not of those that are executed."""
    before, after = change.before, change.after
    if not (before and after):
        return []
    if before == after:
        return ["the same instructions in another order, or with other constants"] if change.diff else []
    return [*_accesses(before, after), *_spills(before, after), *_others(before, after)]


def access_changes(change: KernelChange) -> list[str]:
    """Those of `code_changes` that are of loads and stores."""
    return list(_accesses(change.before, change.after)) if change.before and change.after else []


def limits(before: KernelLimits | None, after: KernelLimits | None) -> str:
    """One side's alone, if the other's are not known."""
    sides = [side for side in (before, after) if side]
    memory, compute = (" → ".join(f"{getattr(side, kind):.0%}" for side in sides) for kind in ("memory", "compute"))
    stalls = " → ".join(dict.fromkeys(side.stall.replace("_", " ") or "none" for side in sides))
    when = "" if before and after else "before: " if before else "after: "
    return f"{when}memory throughput {memory} of peak, compute {compute}, main stall {stalls}"


def _accesses(before: KernelCode, after: KernelCode) -> Iterator[str]:
    for operation, label in _ACCESSES.items():
        if (old := _widths(before, operation)) != (new := _widths(after, operation)):
            yield f"{label} {old} → {new}"


def _widths(code: KernelCode, operation: str) -> str:
    kinds = (kind.partition(".") for kind in code.mix)
    widths = sorted((int(width) for name, _, width in kinds if name == operation and width.isdecimal()), reverse=True)
    return " + ".join(f"{code.mix.get(f'{operation}.{width}', 0):,} of {width} bits" for width in widths) or "none"


def _spills(before: KernelCode, after: KernelCode) -> Iterator[str]:
    old, new = (sum(n for kind, n in code.mix.items() if kind.startswith(_SPILLS)) for code in (before, after))
    if old != new:
        yield f"loads and stores of spills {old:,} → {new:,}"


def _others(before: KernelCode, after: KernelCode) -> Iterator[str]:
    kinds = (kind for kind in before.mix | after.mix if kind.partition(".")[0] not in (*_ACCESSES, *_SPILLS))
    gains = {kind: after.mix.get(kind, 0) - before.mix.get(kind, 0) for kind in kinds}
    most = sorted(filter(gains.get, gains), key=lambda kind: (-abs(gains[kind]), kind))[:_SHOWN]
    detail = ", ".join(f"{gains[kind]:+,} {kind}".replace("-", "−") for kind in most)
    if detail or before.instructions != after.instructions:
        yield f"instructions {before.instructions:,} → {after.instructions:,}{detail and f' ({detail})'}"
