"""Which of a library's CUDA C++ kernels a change edits, by the names under which a case is seen to launch them."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

from perfgate.changes.gpu.cubins import readable_names
from perfgate.changes.gpu.libraries import kernel_digests
from perfgate.changes.gpu.units import plain_name


def digests_by_name(library: str) -> dict[str, str]:
    """Raises Unreadable."""
    digests, found = kernel_digests(library), dict[str, str]()
    for name, digest in zip(readable_names(list(digests)), digests.values(), strict=True):
        found[name] = found.get(name, "") + digest  # long names are cut
    return found


def edited_kernels(before: Mapping[str, str], after: Mapping[str, str]) -> set[str]:
    """Only edited host code can launch a new one."""
    return {name for name, digest in before.items() if after.get(name) != digest}


def may_launch(edited: Collection[str], launched: Iterable[str] | None) -> bool:
    """`launched` is None where it is not known."""
    return bool(edited) and (launched is None or any(plain_name(name)[:400] in edited for name in launched))


def unplaced(edited: Collection[str], launches: Iterable[Iterable[str] | None]) -> set[str]:
    """Those that no case was seen to launch. Any test's set-up may."""
    return set(edited) - {plain_name(name)[:400] for launched in launches for name in launched or ()}
