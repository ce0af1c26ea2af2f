"""Committed baselines: `baselines/<machine>/<test module>.json`, one case a line."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import Annotated

import msgspec
import webencodings

from perfgate.errors import PerfgateError
from perfgate.model.case_id import module_of
from perfgate.model.config import BASELINES, read_config
from perfgate.model.files import FORMAT, decode_json, encode_json, read_text, require_inside, write_text
from perfgate.model.metrics import MetricName
from perfgate.model.result import Amount, Change, DefectKind, Record
from perfgate.wire.cases import Timer

FOLDER = BASELINES
SIGNATURES = "signatures"  # a folder in a machine's
_HEADER = f'{{"format": {FORMAT}, "cases": [\n'
_START_BYTES = 4096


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
    others: dict[MetricName, Amount] = {}  # the metrics that have no field above
    spread: dict[MetricName, Amount] = {}
    reference_ratio: Amount | None = None
    accepted: dict[MetricName, Change] = {}  # the paired slowdown that committing this entry accepts
    result_change: Amount | None = None  # the change to the case's result that it accepts
    costs: list[DefectKind] = []  # beside the case's time, whose rise it accepts
    gained: Change | None = None  # the paired change in time, if it was `faster`
    timer: Timer = "wall"
    duration: Amount | None = None
    measured: Measured

    def value(self, metric: MetricName) -> float | None:
        return {"time": self.time, "call_time": self.call_time, "memory": self.memory, **self.others}.get(metric)


class BaselineFile(Record):
    format: int
    cases: list[Entry]


Entries = dict[str, Entry]
Baselines = dict[str, Entries]  # by machine


def file_of(machine: str, case: str, folder: str = FOLDER) -> PurePosixPath:
    return PurePosixPath(folder, machine, f"{PurePosixPath(module_of(case)).stem}.json")


def is_in_place(path: PurePosixPath, folder: str) -> bool:
    return path.suffix == ".json" and len(path.parts) > 1 and path.parents[1] == PurePosixPath(folder)


def is_the_gates(path: PurePosixPath, folder: str) -> bool:
    """By its place: a file of baselines, or of signatures."""
    return is_in_place(path.parents[1] / path.name if path.parent.name == SIGNATURES else path, folder)


def without_the_projects_own(contents: Mapping[PurePosixPath, bytes]) -> list[PurePosixPath]:
    """Projects keep other things in such a folder. One of its folders is a machine's if any file begins as ours do."""

    def seems_ours(start: bytes) -> bool:
        text = webencodings.decode(start, "utf-8")[0]
        return _HEADER.startswith(text) or ('"cases"' in text and ('"format"' in text or '"measured"' in text))

    machines = {path.parent for path, data in contents.items() if seems_ours(data[:_START_BYTES])}
    return sorted(path for path in contents if path.parent in machines)


def parse_baselines(files: Iterable[tuple[PurePosixPath, str]], where: str = "") -> Baselines:
    """Parse (path in the repository, text) pairs. `where` says which commit they are from, for messages."""
    baselines: Baselines = {}
    for path, text in files:
        name = f"{path}{where}"
        remedy = "restore it with git, or delete it and run `perfgate update-baselines`"
        for entry in decode_json(text, BaselineFile, name, remedy).cases:
            if baselines.setdefault(path.parent.name, {}).setdefault(entry.id, entry) is not entry:
                raise PerfgateError(f"{name} lists {entry.id} a second time; keep one of the two lines")
            if path != (place := file_of(path.parent.name, entry.id, str(path.parents[1]))):
                raise PerfgateError(f"{name} lists {entry.id}; move that line to {place}")
    return baselines


def read_baselines(root: Path) -> Baselines:
    """From the folder that the repository's configuration names."""
    starts = {}
    for path in filter(Path.is_file, (root / read_config(root).baselines).glob("*/*.json")):
        with path.open("rb") as file:
            starts[PurePosixPath(path.relative_to(root))] = file.read(_START_BYTES)
    return parse_baselines((path, read_text(root / path)) for path in without_the_projects_own(starts))


def write_entries(root: Path, machine: str, old: Mapping[str, Entry], new: Mapping[str, Entry]) -> list[PurePosixPath]:
    """Rewrite the files in which `new` differs from `old`, and return their paths."""
    folder = read_config(root).baselines
    files = {case: file_of(machine, case, folder) for case in {*old, *new}}
    touched = sorted({file for case, file in files.items() if old.get(case) != new.get(case)})
    for path in touched:
        require_inside(root, path)
    for path in touched:
        lines = [encode_json(new[case]) for case in sorted(new) if files[case] == path]
        if lines:
            write_text(root / path, _HEADER + ",\n".join(lines) + "\n]}\n")
        else:
            (root / path).unlink()
    return touched
