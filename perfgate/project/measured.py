"""The timelines that `history --measure` has made. They lie in git's own folder, and are never committed."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from perfgate.model.files import FORMAT, decode_json, read_text, write_json
from perfgate.model.history import Measured, Point, Timeline
from perfgate.project.git import Repository


def read_timelines(repository: Repository) -> list[Timeline]:
    if not (file := _file(repository)).exists():
        return []
    return decode_json(read_text(file), Measured, str(file), "delete it, and measure again").timelines


def keep_timelines(repository: Repository, timelines: Sequence[Timeline]) -> None:
    """Each joins its case's earlier one, and replaces only the commits that it has measured again."""
    if not timelines:
        return
    with repository.locked():
        kept = {(line.id, line.machine): line for line in read_timelines(repository)}
        commits = {point.commit for line in [*kept.values(), *timelines] for point in line.points}
        ranks = _ranks(repository, commits)
        for line in timelines:
            earlier = kept.get((line.id, line.machine))
            points = _joined(earlier.points, line.points, ranks) if earlier else line.points
            kept[line.id, line.machine] = replace(line, points=points)
        write_json(_file(repository), Measured(FORMAT, list(kept.values())))


def _ranks(repository: Repository, commits: Collection[str]) -> dict[str, int]:
    """Oldest first. Commits that git no longer has are left out."""
    options = ["--date-order", "--reverse", "--ignore-missing", "--stdin"]
    listed = repository.run("rev-list", *options, given="\n".join(commits).encode()).decode().split()
    return {commit: rank for rank, commit in enumerate(listed)}


def _joined(earlier: Sequence[Point], later: Sequence[Point], ranks: Mapping[str, int]) -> list[Point]:
    """At a commit that both measured, the earlier times are scaled to today's machine and benchmark."""
    times = {point.commit: point.time for point in later}
    scale = next((times[point.commit] / point.time for point in reversed(earlier) if point.commit in times), 1.0)
    points = {point.commit: replace(point, time=point.time * scale) for point in earlier}
    points |= {point.commit: point for point in later}
    ordered = sorted(points.values(), key=lambda point: (point.when, ranks.get(point.commit, -1)))
    # A step belongs to the two commits that were timed together, and holds while they are neighbours.
    steps = {(a.commit, b.commit): b for line in (earlier, later) for a, b in itertools.pairwise(line)}
    joined = ordered[:1]
    for previous, point in itertools.pairwise(ordered):
        measured = steps.get((previous.commit, point.commit))
        step, paired = (measured.step, measured.paired) if measured else (None, False)
        joined.append(replace(point, step=step, paired=paired))
    return joined


def _file(repository: Repository) -> Path:
    return repository.git_folder / "perfgate-history.json"
