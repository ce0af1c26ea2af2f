"""`perfgate bisect`."""

from __future__ import annotations

import shlex
from typing import TYPE_CHECKING, Annotated

import typer

from perfgate.cli import flags

if TYPE_CHECKING:
    from collections.abc import Iterator

    from perfgate.commands.bisect import Bisection


def bisect(
    good: Annotated[str, typer.Argument(metavar="GOOD", help="A commit that was fast, or a release as numpy==2.0.0.")],
    bad: Annotated[str, typer.Argument(metavar="BAD", help="A later commit that is slow, or another release.")],
    paths: flags.Paths = None,
    keyword: Annotated[str | None, typer.Option("-k", metavar="CASE", help="A case's id, or pytest's -k.")] = None,
    budget: flags.Budget = None,
    timeout: flags.Timeout = None,
    python: flags.Python = None,
) -> None:
    """Find the commit, or the release of a package, that made a case slower."""
    from perfgate.cli.progress import show_progress
    from perfgate.commands.bisect import bisect as run_bisection
    from perfgate.judge.status import Status
    from perfgate.pipeline.options import Options
    from perfgate.report.terminal import plain

    paths = list(paths or ())
    if keyword and ".py::" in keyword:
        paths, keyword = [*paths, keyword], None
    options = Options(paths=paths, keyword=keyword, budget=budget, timeout=timeout, python=python)
    with show_progress() as progress:
        found = run_bisection(good, bad, options, progress)
    for line in _describe(found, good):
        print(plain(line))
    raise typer.Exit(Status.PASSED if len(found.suspects) == 1 and not found.problem else Status.INCOMPLETE)


def _describe(found: Bisection, good: str) -> Iterator[str]:
    from perfgate.report import units

    if found.own_benchmarks:
        yield "The working tree's benchmarks showed no slowdown, so each commit ran its own."
    if found.steps:
        yield f"{found.case}: {found.metric.replace('_', ' ')} against {good}"
    width = max((len(step.name) for step in found.steps), default=0)
    for step in found.steps:
        if metric := step.metric:
            change = units.percent(metric.change)
            if metric.low is not None and metric.high is not None:
                change += f" ({units.interval(metric.low, metric.high)})"
            yield f"  {step.name:{width}} {change:>24}  {step.subject}".rstrip()
        else:
            why = ": ".join(filter(None, [step.subject, _gist(step.skipped)]))
            yield f"  {step.name:{width}} {'skipped':>24}  {why}"
    if found.problem:
        yield found.problem
        return
    if found.share < 0.75:
        passing = f"The one that passes its half adds {found.share:.0%} of it."
        yield f"The slowdown built up over several {found.noun}s. {passing}"
    if len(found.suspects) == 1 and found.package:
        yield f"First slow release, of {found.candidates}: {found.suspects[0].commit}"
    elif len(found.suspects) == 1:
        yield f"First slow commit: {found.suspects[0].commit} {found.suspects[0].subject}"
    else:
        yield f"The first slow {found.noun} is one of these, which cannot all be measured:"
        yield from (f"  {step.commit} {step.subject}".rstrip() for step in found.suspects)
    if found.merged:
        command = ["perfgate", "bisect", *(commit[:10] for commit in found.merged), "-k", found.case]
        yield f"It is a merge. To look inside: {shlex.join(command)}"


def _gist(message: str) -> str:
    """Its first line, and its last if the first only leads up to that."""
    first, *rest = message.splitlines()
    return f"{first} {rest[-1]}" if rest and first.endswith(":") else first
