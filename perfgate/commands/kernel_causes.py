"""How the machine code of a changed case's GPU kernels differs between the sides."""

from __future__ import annotations

import contextlib
import functools
import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from perfgate.engine.trial import Trial
from perfgate.launches import Launched
from perfgate.model.result import KernelChange, Profile
from perfgate.native import cubins
from perfgate.native.cubins import Disassembled
from perfgate.native.library import Unreadable

_MOST_KERNELS = 2


class KernelCauses:
    """It keeps what it has read, for all the cases of a check."""

    def __init__(self, architecture: int) -> None:
        self._architecture = architecture
        self._disassemble = functools.cache(cubins.disassemble)
        self._find = functools.cache(cubins.find_in_library)

    def of(self, trial: Trial, libraries: Sequence[Sequence[str]]) -> list[KernelChange]:
        """`libraries` are each side's own."""
        sides, changes = [side.launched for side in trial.sides], []
        for names in list(_suspects(trial.profile or Profile(), *sides))[:_MOST_KERNELS]:
            with contextlib.suppress(Unreadable), ThreadPoolExecutor() as pool:
                before, after = pool.map(self._code, names, sides, libraries)
                if before and after:
                    changes.append(cubins.change_of(names[-1], before, after))
        return changes

    def _code(self, kernel: str, launched: Launched, libraries: Sequence[str]) -> Disassembled | None:
        """None for one that the call launches in several versions, since the profile does not tell those apart."""
        tool = launched.disassembler or shutil.which("cuobjdump")
        binaries = {launch.binary for launch in launched.launches if launch.kernel == kernel}
        if not tool or len(binaries) > 1:
            return None
        if binaries:
            return self._disassemble(tool, binaries.pop())
        return next(filter(None, (self._find(tool, file, kernel, self._architecture) for file in libraries)), None)


def _suspects(profile: Profile, before: Launched, after: Launched) -> Iterator[tuple[str, str]]:
    """Each kernel's names on the two sides. Those whose times differ most come first, if the GPU was profiled."""
    old, new = (
        {launch.kernel: 0.0 for launch in launched.launches} | {p.name: p.seconds for p in parts if p.kind == "kernel"}
        for launched, parts in ((before, profile.before), (after, profile.after))
    )
    pairs = [(name, name) for name in old if name in new]
    if len(gone := old.keys() - new.keys()) == len(come := new.keys() - old.keys()) == 1:
        pairs.append((gone.pop(), come.pop()))
    yield from sorted(pairs, key=lambda pair: -abs(new[pair[1]] - old[pair[0]]))
