"""`perfgate bisect`: the first-parent commit, or the release of a package, that made a case slower."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from perfgate.commands.bisect_routes import Releases, Route, as_releases, commits_after, releases_after
from perfgate.host.overlays import Wishes
from perfgate.host.trees import Tree
from perfgate.model.metrics import MetricName
from perfgate.model.result import Case, Metric
from perfgate.pipeline import halving
from perfgate.pipeline.commit_builder import CommitBuilder, Unbuilt, discard
from perfgate.pipeline.context import RunContext
from perfgate.pipeline.options import Options
from perfgate.pipeline.pipeline import Pipeline
from perfgate.progress import Progress


@dataclass
class Step:
    commit: str  # or a release, as `name==version`
    subject: str
    metric: Metric | None = None  # against the good commit
    skipped: str = ""  # why it could not be measured

    @property
    def name(self) -> str:
        return self.commit if "==" in self.commit else self.commit[:7]


@dataclass
class Bisection:
    case: str = ""
    metric: MetricName = "time"
    steps: list[Step] = field(default_factory=list)  # oldest first; the last is the bad commit
    suspects: list[Step] = field(default_factory=list)  # the culprit; several if some of them could not be measured
    share: float = 0.0  # the suspects' part of the whole slowdown
    merged: tuple[str, str] | None = None  # if the culprit is a merge, the range of its branch
    problem: str = ""
    own_benchmarks: bool = False  # each commit ran its own, since the working tree's showed no slowdown
    unmeasured: bool = False  # no selected case runs on both ends
    package: str = ""  # whose releases were searched, in place of commits
    candidates: int = 0  # how many releases there are after the good one

    @property
    def noun(self) -> str:
        return "release" if self.package else "commit"


def bisect(good: str, bad: str, options: Options | None = None, progress: Progress | None = None) -> Bisection:
    """The ends are commits, or releases as `numpy==2.0.0`. Of the selected cases, the worst is followed."""
    releases = as_releases(good, bad)
    context = RunContext(replace(options or Options(), level="comprehensive"), progress)
    found = _among_releases(context, *releases) if releases else _among_commits(context, good, bad)
    if context.clock.overdue():
        found.problem = "The budget ran out; raise --budget."
    return found


def _among_commits(context: RunContext, good: str, bad: str) -> Bisection:
    repository = context.repository
    steps = [Step(*row) for row in commits_after(repository, good, bad)]
    first, last = repository.commit(good), steps[-1].commit
    with context.open() as working:
        context.follow_pins([first, last])
        past, ends = CommitBuilder(context, working), {first: good, last: bad}
        found = _follow(past, ends, steps, Bisection())
        # The code that became slower may lie in a benchmark's own file, or the working tree may lack the benchmark.
        if found.problem and (past.edited_benchmarks(first, last) or found.unmeasured):
            again = _follow(replace(past, lends=False), ends, steps, Bisection(own_benchmarks=True))
            found = found if again.problem else again
    if len(found.suspects) == 1 and len(parents := repository.parents(found.suspects[0].commit)) == 2:
        found.merged = repository.text("merge-base", *parents), parents[1]
    return found


def _among_releases(context: RunContext, name: str, good: str, bad: str) -> Bisection:
    with context.open() as working:
        ends = {end: end for end in (f"{name}=={good}", f"{name}=={bad}")}
        for end in ends:  # so that one that does not exist is bad input
            context.environments.lay(replace(working, wishes=Wishes((end,))))
        steps = [Step(release, "") for release in releases_after(context, name, good, bad)]
        return _follow(Releases(context), ends, steps, Bisection(package=name, candidates=len(steps)))


def _follow(route: Route, ends: dict[str, str], steps: list[Step], found: Bisection) -> Bisection:
    """`ends` have the names by which the user knows them."""
    context, trees = route.context, []
    for end, side in zip(ends, ("before", "after"), strict=True):
        try:
            trees.append(route.built(end, side))
        except Unbuilt as failure:
            return replace(found, problem=f"{ends[end]} {failure}")
    _measure_ends(Pipeline.between(context, trees[0], trees[1], traces=True), context.progress, steps[-1], found)
    if not found.problem:
        _search(steps, lambda step: _measure_step(route, trees[0], step, steps[-1], found), found)
    found.steps = [step for step in steps if step.metric or step.skipped]
    return found


def _measure_ends(pipeline: Pipeline, progress: Progress, last: Step, found: Bisection) -> None:
    cases = pipeline.run(pipeline.ids, progress)
    changed = ((case, *item) for case in cases for item in halving.metrics_to_follow(case).items())
    slower = [(case, name, metric) for case, name, metric in changed if metric.verdict == "slower"]
    if slower:
        case, found.metric, last.metric = max(slower, key=lambda item: (item[1] == "time", item[2].change))
        found.case = case.id
    else:
        failed = [case for case in cases if case.change is None]
        found.unmeasured = len(failed) == len(cases)
        seen = [*pipeline.obstacles(), *map(_outcome, [*failed, *(c for c in cases if c.change is not None)][:10])]
        found.problem = "\n".join([_why_not_slower(cases, found.noun), *seen])


def _why_not_slower(cases: Sequence[Case], noun: str) -> str:
    compared = [case for case in cases if case.change is not None]
    if not compared:
        return f"Nothing was measured: no selected case runs on both the good {noun} and the bad one."
    if len(compared) < len(cases):
        return f"Of {len(cases)} selected cases, {len(compared)} could be compared, and none of those is slower."
    if any(case.verdict == "inconclusive" for case in cases):
        return f"No selected case was shown to be slower in the bad {noun}, and some are undecided."
    return f"No selected case is slower in the bad {noun} than in the good one."


def _outcome(case: Case) -> str:
    return f"{case.id}: {case.verdict} {case.message or ('' if case.change is None else f'{case.change:+.1%}')}".strip()


def _log_change(step: Step) -> float:
    return halving.log_change(step.metric)


def _search(steps: list[Step], measure: Callable[[Step], None], found: Bisection) -> None:
    """A step is bad if it shows more than half of the whole slowdown."""
    whole = _log_change(steps[-1])
    low, high = -1, len(steps) - 1
    while untried := [index for index in range(low + 1, high) if not steps[index].skipped]:
        index = untried[len(untried) // 2]
        measure(steps[index])
        if steps[index].metric:
            low, high = (low, index) if _log_change(steps[index]) > whole / 2 else (index, high)
    found.suspects = steps[low + 1 : high + 1]
    found.share = (_log_change(steps[high]) - (_log_change(steps[low]) if low >= 0 else 0)) / whole


def _measure_step(route: Route, before: Tree, step: Step, last: Step, found: Bisection) -> None:
    context, adjust = (
        route.context,
        functools.partial(halving.judge_by_half, metric=found.metric, whole=_log_change(last)),
    )
    if context.clock.overdue():
        step.skipped = "the budget ran out"
        return
    context.progress.stage(f"Measuring {step.name} {step.subject}".strip())
    context.selectors = [found.case]
    try:
        tree = route.built(step.commit, "after")
    except Unbuilt as failure:
        step.skipped = f"it {failure}"
        return
    pipeline = Pipeline.between(context, before, tree)
    [case] = pipeline.run([found.case], Progress(), adjust)
    metric = case.metrics.get(found.metric)
    if metric and metric.change is not None and not context.clock.overdue():
        step.metric = metric
    else:
        step.skipped = next(iter(pipeline.obstacles()), _outcome(case))
    discard(tree)
