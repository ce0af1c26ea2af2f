"""`perfgate bisect`: the first-parent commit that made a case slower."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from perfgate.engine.trial import Trial
from perfgate.errors import PerfgateError
from perfgate.host.trees import Tree
from perfgate.model.metrics import MetricName
from perfgate.model.result import Case, Metric
from perfgate.pipeline.commit_builder import CommitBuilder, Unbuilt, discard
from perfgate.pipeline.context import RunContext
from perfgate.pipeline.options import Options
from perfgate.pipeline.pipeline import Pipeline
from perfgate.progress import Progress

_IGNORED = 1e6  # a threshold that settles a metric in one wave


@dataclass
class Step:
    commit: str
    subject: str
    metric: Metric | None = None  # against the good commit
    skipped: str = ""  # why it could not be measured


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


def bisect(good: str, bad: str, options: Options | None = None, progress: Progress | None = None) -> Bisection:
    """`options` select the cases. If several are slower, the worst is followed."""
    context = RunContext(replace(options or Options(), level="comprehensive"), progress)
    repository = context.repository
    first, last = repository.commit(good), repository.commit(bad)
    if first == last or not repository.is_ancestor(first, of=last):
        hint = (
            "give the older commit first"
            if repository.is_ancestor(last, of=first)
            else "GOOD must be an ancestor of BAD"
        )
        raise PerfgateError(f"there are no commits from {good} to {bad}; {hint}")
    rows = repository.text("log", "--first-parent", "--reverse", "--format=%H %s", f"{first}..{last}", "--").split("\n")
    steps = [Step(*row.partition(" ")[::2]) for row in rows]

    with context.open() as working:
        past = CommitBuilder(context, working)
        found = _follow(past, (good, bad), steps)
        # The code that became slower may lie in a benchmark's own file, or the working tree may lack the benchmark.
        if found.problem and (past.edited_benchmarks(first, last) or found.unmeasured):
            again = _follow(replace(past, lends=False), (good, bad), steps)
            found = found if again.problem else replace(again, own_benchmarks=True)
    found.steps = [step for step in steps if step.metric or step.skipped]
    if context.clock.overdue():
        found.problem = "The budget ran out; raise --budget."
    elif len(found.suspects) == 1 and len(parents := repository.parents(found.suspects[0].commit)) == 2:
        found.merged = repository.text("merge-base", *parents), parents[1]
    return found


def _follow(past: CommitBuilder, ends: tuple[str, str], steps: list[Step]) -> Bisection:
    context, found, trees = past.context, Bisection(), []
    for name, side in zip(ends, ("before", "after"), strict=True):
        try:
            trees.append(past.built(context.repository.commit(name), side))
        except Unbuilt as failure:
            return Bisection(problem=f"{name} {failure}")
    _measure_ends(Pipeline.between(context, trees[0], trees[1], traces=True), context.progress, steps[-1], found)
    if not found.problem:
        _search(steps, lambda step: _measure_step(past, trees[0], step, steps[-1], found), found)
    return found


def _measure_ends(pipeline: Pipeline, progress: Progress, last: Step, found: Bisection) -> None:
    cases = pipeline.run(pipeline.ids, progress)
    slower = [
        (case, name, metric)
        for case in cases
        for name, metric in case.metrics.items()
        # A CPU call's memory is a metric only where it fails, so the commits between would have none.
        if metric.verdict == "slower" and metric.change and (name, case.timer) != ("memory", "wall")
    ]
    if slower:
        case, found.metric, last.metric = max(slower, key=lambda item: (item[1] == "time", item[2].change))
        found.case = case.id
    else:
        failed = [case for case in cases if case.change is None]
        found.unmeasured = len(failed) == len(cases)
        seen = [*pipeline.obstacles(), *map(_outcome, [*failed, *(c for c in cases if c.change is not None)][:10])]
        found.problem = "\n".join([_why_not_slower(cases), *seen])


def _why_not_slower(cases: Sequence[Case]) -> str:
    compared = [case for case in cases if case.change is not None]
    if not compared:
        return "Nothing was measured: no selected case runs on both the good commit and the bad one."
    if len(compared) < len(cases):
        return f"Of {len(cases)} selected cases, {len(compared)} could be compared, and none of those is slower."
    if any(case.verdict == "inconclusive" for case in cases):
        return "No selected case was shown to be slower in the bad commit, and some are undecided."
    return "No selected case is slower in the bad commit than in the good one."


def _outcome(case: Case) -> str:
    return f"{case.id}: {case.verdict} {case.message or ('' if case.change is None else f'{case.change:+.1%}')}".strip()


def _log_change(step: Step) -> float:
    return math.log1p(step.metric.change or 0) if step.metric else 0.0


def _search(steps: list[Step], measure: Callable[[Step], None], found: Bisection) -> None:
    """A commit is bad if it shows more than half of the whole slowdown, which is the cut that noise upsets least."""
    whole = _log_change(steps[-1])
    low, high = -1, len(steps) - 1
    while untried := [index for index in range(low + 1, high) if not steps[index].skipped]:
        index = untried[len(untried) // 2]
        measure(steps[index])
        if steps[index].metric:
            low, high = (low, index) if _log_change(steps[index]) > whole / 2 else (index, high)
    found.suspects = steps[low + 1 : high + 1]
    found.share = (_log_change(steps[high]) - (_log_change(steps[low]) if low >= 0 else 0)) / whole


def _measure_step(past: CommitBuilder, before: Tree, step: Step, last: Step, found: Bisection) -> None:
    def judge_by_half(trial: Trial) -> None:
        for name, series in trial.series.items():
            threshold = math.expm1(_log_change(last) / 2) if name == found.metric else _IGNORED
            trial.series[name] = replace(series, threshold=threshold)

    context = past.context
    if context.clock.overdue():
        step.skipped = "the budget ran out"
        return
    context.progress.stage(f"Measuring {step.commit[:7]} {step.subject}")
    context.selectors = [found.case]
    try:
        tree = past.built(step.commit, "after")
    except Unbuilt as failure:
        step.skipped = f"it {failure}"
        return
    pipeline = Pipeline.between(context, before, tree)
    [case] = pipeline.run([found.case], Progress(), judge_by_half)
    metric = case.metrics.get(found.metric)
    if metric and metric.change is not None and not context.clock.overdue():
        step.metric = metric
    else:
        step.skipped = next(iter(pipeline.obstacles()), _outcome(case))
    discard(tree)
