"""`perfgate history`: each case over time, from the commits that changed `baselines/` and those measured."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from perfgate.errors import PerfgateError
from perfgate.judge.policy import Limits
from perfgate.model import baseline
from perfgate.model.baseline import Entries, Entry
from perfgate.model.config import read_config
from perfgate.model.files import decode_text
from perfgate.model.history import Point, Timeline
from perfgate.model.warnings import BaselinesPassedOver, RunWarning, ShallowClone, sentences
from perfgate.pipeline.keyword import keyword_filter
from perfgate.project.git import Repository
from perfgate.project.measured import read_timelines


class History(NamedTuple):
    timelines: list[Timeline]
    warnings: list[str]


def history(keyword: str | None = None, folder: Path | None = None) -> History:
    """Along the first parents of HEAD, so that a step belongs to the commit that merged it."""
    repository, selects = Repository.containing(folder or Path.cwd()), keyword_filter(keyword)
    warnings: list[RunWarning] = [ShallowClone()] if repository.is_shallow() else []
    files: dict[PurePosixPath, Entries] = {}
    timelines: dict[tuple[str, str], Timeline] = {}
    for (commit, date, subject), path, deleted in _changes(repository):
        machine, old = path.parent.name, files.get(path, {})
        try:
            files[path] = {} if deleted else _entries(repository, commit, path, known=bool(old))
        except PerfgateError as error:
            warnings.append(BaselinesPassedOver(str(error).partition("; ")[0]))
            continue
        for case in old.keys() - files[path].keys():
            if (case, machine) in timelines:
                timelines[case, machine].removed = True
        for case, entry in files[path].items():
            if entry != old.get(case) and selects(case):
                timeline = timelines.setdefault((case, machine), Timeline(case, machine, []))
                timeline.removed = False
                timeline.points.append(Point(commit, date, subject, entry.time, *_step(timeline, entry)))
    for measured in (line for line in read_timelines(repository) if selects(line.id)):
        timeline = timelines.setdefault((measured.id, measured.machine), Timeline(measured.id, measured.machine, []))
        timeline.points = sorted([*measured.points, *timeline.points], key=lambda point: point.when)
    return History([timelines[key] for key in sorted(timelines)], sentences(warnings))


def _changes(repository: Repository) -> Iterator[tuple[list[str], PurePosixPath, bool]]:
    """Oldest first: each commit's facts, a baseline file, and whether the commit deleted it."""
    options = ["--first-parent", "-m", "--reverse", "--no-renames", "--name-status", "-z", "--no-show-signature"]
    folder = read_config(repository.root).baselines
    log = repository.text("log", *options, "--format=%x01%H %cI %s", repository.commit("HEAD"), "--", folder)
    for record in log.encode(errors="replace").decode().split("\x01")[1:]:
        header, *fields = record.split("\0")
        for status, name in zip(fields[::2], fields[1::2], strict=False):
            if baseline.is_in_place(path := PurePosixPath(name), folder):
                yield header.split(" ", 2), path, status.strip() == "D"


def _entries(repository: Repository, commit: str, path: PurePosixPath, known: bool) -> Entries:
    """`known`: the file has held baselines before."""
    data = repository.run("cat-file", "blob", f"{commit}:{path}")
    if not (known or baseline.without_the_projects_own({path: data})):
        return {}
    return baseline.parse_baselines([(path, decode_text(data, str(path)))], f" at {commit[:7]}").get(
        path.parent.name, {}
    )


def _step(timeline: Timeline, entry: Entry) -> tuple[float | None, bool]:
    if not timeline.points:
        return None, False
    if paired := entry.accepted.get("time") or entry.gained:
        return paired, True
    change = entry.time / timeline.points[-1].time - 1
    return change if abs(change) > Limits().threshold else None, False
