"""How the machine code of a changed case's GPU kernels differs between the sides."""

from __future__ import annotations

import contextlib
import functools
import shutil
import threading
from collections import defaultdict, deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from msgspec.structs import replace

from perfgate.causes.interface import Search, in_python
from perfgate.changes.cpu.library import Unreadable
from perfgate.changes.gpu import cubins
from perfgate.changes.gpu.cubins import Disassembled
from perfgate.engine.trial import Trial
from perfgate.model.metrics import TIME
from perfgate.model.result import KernelChange, Profile
from perfgate.wire.launches import Launched

_MOST_KERNELS = 2
_CASES_AT_ONCE = 4


class _Place(NamedTuple):
    tool: str
    file: str
    options: tuple[str, ...] = ()  # that pick a kernel from a library


class GpuCode:
    """It reads in the background, and keeps what it has read for all the cases of a check."""

    def __init__(self, search: Search) -> None:
        self._architecture = search.architecture
        self._code: dict[_Place, Disassembled] = {}
        self._locks: defaultdict[_Place, threading.Lock] = defaultdict(threading.Lock)
        self._kernels_in = functools.cache(cubins.kernels_in)
        self._pool = ThreadPoolExecutor(_CASES_AT_ONCE)
        self._reading: deque[tuple[Trial, Future[list[KernelChange]]]] = deque()

    def finish(self) -> None:
        with self._pool:
            while self._reading:
                self._finish_oldest()

    def describe(self, trial: Trial) -> None:
        libraries = [source.libraries for source in in_python(trial)]
        if not libraries or TIME.name not in trial.changes():
            return
        if len(self._reading) == _CASES_AT_ONCE:
            self._finish_oldest()
        self._reading.append((trial, self._pool.submit(self._changes, trial, libraries)))

    def _finish_oldest(self) -> None:
        trial, reading = self._reading.popleft()
        if changes := reading.result():
            trial.profile = replace(trial.profile or Profile(), kernels=changes)

    def _changes(self, trial: Trial, libraries: Sequence[Sequence[str]]) -> list[KernelChange]:
        """A change with no code says that there is none."""
        sides, changes = [side.launched for side in trial.sides], []
        for names in _suspects(trial.profile or Profile(), *sides):
            with contextlib.suppress(Unreadable), ThreadPoolExecutor() as pool:
                old, new = pool.map(self._locate, names, sides, libraries)
                if not (old and new):
                    continue
                if not (old.options or new.options) and cubins.are_the_same(old.file, new.file):
                    changes.append(KernelChange(names[-1], None, None))
                else:
                    changes.append(cubins.change_of(names[-1], *pool.map(self._disassemble, (old, new))))
        return changes

    def _locate(self, kernel: str, launched: Launched, libraries: Sequence[str]) -> _Place | None:
        """None for one that the call launches in several versions, since the profile does not tell those apart."""
        tool = launched.disassembler or shutil.which("cuobjdump")
        binaries = {launch.binary for launch in launched.launches if launch.kernel == kernel}
        if not tool or len(binaries) > 1:
            return None
        if binaries:
            return _Place(tool, binaries.pop())
        for library in libraries:
            if options := self._kernels_in(tool, library, self._architecture).get(kernel):
                return _Place(tool, library, options)
        return None

    def _disassemble(self, place: _Place) -> Disassembled:
        with self._locks[place]:  # cases of one operator often share a kernel
            if place not in self._code:
                self._code[place] = cubins.disassemble(place.tool, place.file, *place.options)
            return self._code[place]


def _suspects(profile: Profile, before: Launched, after: Launched) -> list[tuple[str, str]]:
    """Each kernel's names on the two sides. Those whose times differ most, if the GPU was profiled."""
    old, new = (
        {launch.kernel: 0.0 for launch in launched.launches} | {p.name: p.seconds for p in parts if p.kind == "kernel"}
        for launched, parts in ((before, profile.before), (after, profile.after))
    )
    pairs = [(name, name) for name in old if name in new]
    if len(gone := old.keys() - new.keys()) == len(come := new.keys() - old.keys()) == 1:
        pairs.append((gone.pop(), come.pop()))
    gains = {pair: abs(new[pair[1]] - old[pair[0]]) for pair in pairs}
    largest = sorted(pairs, key=gains.__getitem__, reverse=True)[:_MOST_KERNELS]
    return [pair for pair in largest if gains[pair] >= gains[largest[0]] / 5]
