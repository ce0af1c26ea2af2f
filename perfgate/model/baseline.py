"""Committed baselines: `baselines/<machine>/<test module>.json`, one case a line."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import Annotated

import msgspec

from perfgate.errors import PerfgateError
from perfgate.model.case_id import module_of
from perfgate.model.files import FORMAT, decode_json, read_text, require_inside, write_text
from perfgate.model.result import Amount, Change, MetricName, Record, Timer

FOLDER = "baselines"


class Measured(Record):
    """Where an entry's numbers come from."""

    at: str  # UTC; also what finds the commit that brought the entry in
    commit: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{40,64}$")]
    clean: bool
    hardware: str
    environment: dict[str, str] = {}


class Entry(Record, kw_only=True):
    id: str
    time: Annotated[float, msgspec.Meta(gt=0, le=1e30)]
    call_time: Amount | None = None
    memory: Amount | None = None
    spread: dict[MetricName, Amount] = {}
    reference_ratio: Amount | None = None
    accepted: dict[MetricName, Change] = {}  # the paired slowdown that committing this entry accepts
    gained: Change | None = None  # the paired change in time, if it was `faster`
    timer: Timer = "wall"
    duration: Amount | None = None
    measured: Measured

    def value(self, metric: MetricName) -> float | None:
        return {"time": self.time, "call_time": self.call_time, "memory": self.memory}[metric]


class BaselineFile(Record):
    format: int
    cases: list[Entry]


Entries = dict[str, Entry]
Baselines = dict[str, Entries]  # by machine


def file_of(machine: str, case: str) -> PurePosixPath:
    return PurePosixPath(FOLDER, machine, f"{PurePosixPath(module_of(case)).stem}.json")


def parse_baselines(files: Iterable[tuple[PurePosixPath, str]], where: str = "") -> Baselines:
    """Parse (path in the repository, text) pairs. `where` says which commit they are from, for messages."""
    baselines: Baselines = {}
    for path, text in files:
        name = f"{path}{where}"
        remedy = "restore it with git, or delete it and run `perfgate update-baselines`"
        for entry in decode_json(text, BaselineFile, name, remedy).cases:
            if baselines.setdefault(path.parent.name, {}).setdefault(entry.id, entry) is not entry:
                raise PerfgateError(f"{name} lists {entry.id} a second time; keep one of the two lines")
            if path != file_of(path.parent.name, entry.id):
                raise PerfgateError(f"{name} lists {entry.id}; move that line to {file_of(path.parent.name, entry.id)}")
    return baselines


def read_baselines(root: Path) -> Baselines:
    paths = sorted(root.glob(f"{FOLDER}/*/*.json"))
    return parse_baselines((PurePosixPath(path.relative_to(root)), read_text(path)) for path in paths)


def write_entries(root: Path, machine: str, old: Mapping[str, Entry], new: Mapping[str, Entry]) -> list[PurePosixPath]:
    """Rewrite the files in which `new` differs from `old`, and return their paths."""
    touched = sorted({file_of(machine, case) for case in {*old, *new} if old.get(case) != new.get(case)})
    for path in touched:
        require_inside(root, path)
    for path in touched:
        lines = [msgspec.json.encode(new[case]).decode() for case in sorted(new) if file_of(machine, case) == path]
        if lines:
            write_text(root / path, f'{{"format": {FORMAT}, "cases": [\n' + ",\n".join(lines) + "\n]}\n")
        else:
            (root / path).unlink()
    return touched
