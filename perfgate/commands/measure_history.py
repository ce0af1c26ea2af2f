"""`perfgate history --measure`: timelines from past commits, each timed in turns with the one before."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import msgspec

from perfgate.commands.history import History
from perfgate.errors import PerfgateError
from perfgate.host.trees import Tree
from perfgate.model import warnings
from perfgate.model.history import Point, Timeline
from perfgate.model.result import Metric
from perfgate.pipeline.commit_builder import CommitBuilder, Unbuilt, discard
from perfgate.pipeline.context import RunContext
from perfgate.pipeline.options import Options
from perfgate.pipeline.pipeline import Pipeline
from perfgate.progress import Progress
from perfgate.project.git import Repository
from perfgate.project.measured import keep_timelines, read_timelines


def measure_history(
    revisions: Sequence[str], options: Options | None = None, progress: Progress | None = None
) -> History:
    """Each revision is a commit, a range or a pattern of tags. The timelines are kept for `history` to show."""
    context = RunContext(replace(options or Options(), level="comprehensive"), progress)
    commits = _oldest_first(context.repository, revisions)
    read_timelines(context.repository)  # so that a broken file costs no measuring
    points: dict[str, list[Point]] = {}
    with context.open() as working:
        context.follow_pins(commits)
        past = CommitBuilder(context, working)
        _measure(past, commits, points)
        if edited := past.edited_benchmarks(commits[0], commits[-1]):
            context.warnings.append(warnings.BenchmarksEditedInRange(edited))
    return History(_timelines(context, points), warnings.sentences(context.warnings))


def _timelines(context: RunContext, points: dict[str, list[Point]]) -> list[Timeline]:
    return [Timeline(case, context.machine.name, own) for case, own in sorted(points.items())]


def _oldest_first(repository: Repository, revisions: Sequence[str]) -> list[str]:
    wanted = {commit for revision in revisions for commit in _commits_of(repository, revision)}
    if len(wanted) < 2:
        raise PerfgateError("--measure needs two commits or more; give a range as v1.0..main, or tags as 'v*'")
    return [c for c in repository.text("rev-list", "--date-order", "--reverse", *wanted, "--").split() if c in wanted]


def _commits_of(repository: Repository, revision: str) -> Iterator[str]:
    if ".." in revision:
        first, last = (repository.commit(end or "HEAD") for end in revision.split("..", 1))
        yield first
        yield from repository.text("rev-list", "--first-parent", f"{first}..{last}", "--").split()
    elif set(revision) & set("*?["):
        if not (tags := repository.text("tag", "--list", "--", revision).split()):
            raise PerfgateError(f"no tag matches {revision!r}; `git tag` lists them, and `git fetch --tags` gets more")
        yield from filter(None, (repository.find_commit(f"refs/tags/{tag}") for tag in tags))
    else:
        yield repository.commit(revision)


def _measure(past: CommitBuilder, commits: Sequence[str], points: dict[str, list[Point]]) -> None:
    context, before = past.context, None
    for number, commit in enumerate(commits, 1):
        if context.clock.overdue():
            context.warnings.append(warnings.BudgetRanOut(commit))
            return
        context.progress.stage(f"Measuring {commit[:7]}, {number} of {len(commits)}")
        try:
            tree = past.built(commit, "after" if before else "before")
        except Unbuilt as failure:
            context.warnings.append(warnings.CommitUnbuilt(commit, str(failure)))
            continue
        if before and (obstacle := _add_pair(context, before, tree, points)):
            context.warnings.append(warnings.CommitNotTimed(commit, obstacle))
            discard(tree)
            continue
        if before:
            discard(before)
        before, tree.side = tree, "before"


def _add_pair(context: RunContext, before: Tree, after: Tree, points: dict[str, list[Point]]) -> str:
    """Returns why nothing could be timed on the later commit, if so."""
    pipeline = Pipeline.between(context, before, after, traces=True)
    cases = pipeline.run(pipeline.ids, Progress())
    times = {case.id: time for case in cases if not case.unit and (time := case.metrics.get("time")) and time.after}
    why = next(filter(None, [*pipeline.obstacles(), *(case.message for case in cases)]), "no case ran")
    if not times:
        return why
    if not points and all(time.change is None for time in times.values()):
        context.warnings.append(warnings.CommitNotTimed(before.commit, why))
    earlier, later = (_facts(context.repository, tree.commit) for tree in (before, after))
    same = {case.id for case in cases if case.code == "same"}
    for case, time in times.items():
        if time.brief and case in same:  # its noise would add up along the timeline
            time = msgspec.structs.replace(time, change=0.0)
        _extend(points.setdefault(case, []), earlier, later, time)
    keep_timelines(context.repository, _timelines(context, points))  # now, since the run may be killed
    return ""


def _facts(repository: Repository, commit: str) -> tuple[str, str, str]:
    text = repository.run("log", "-1", "--no-show-signature", "--format=%cI %s", commit, "--").decode(errors="replace")
    date, _, subject = text.strip().partition(" ")
    tags = repository.run("tag", "--points-at", commit).decode(errors="replace").split()
    return commit, date, f"{', '.join(tags)}: {subject}" if tags else subject


def _extend(points: list[Point], earlier: tuple[str, str, str], later: tuple[str, str, str], time: Metric) -> None:
    """The earlier points are scaled to the machine's speed now, so that its drift shows as no step."""
    assert time.after
    if time.change is not None:
        then = time.after / (1 + time.change)
        if points and points[-1].commit == earlier[0]:
            scale = then / points[-1].time
            for point in points:
                point.time *= scale
        else:
            points.append(Point(*earlier, then))
    stepped = time.verdict in ("slower", "faster")
    points.append(Point(*later, time.after, time.change if stepped else None, paired=stepped))
