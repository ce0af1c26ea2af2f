"""`perfgate update-baselines`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from perfgate.cli import flags
from perfgate.errors import PerfgateError

if TYPE_CHECKING:
    from collections.abc import Iterator

    from perfgate.gate.update import Update


def update_baselines(
    paths: flags.Paths = None,
    base: flags.Base = None,
    keyword: flags.Keyword = None,
    marker: flags.Marker = None,
    level: flags.Level = flags.LevelName.core,
    budget: flags.Budget = None,
    timeout: flags.Timeout = None,
    python: flags.Python = None,
    sources: Annotated[
        list[str] | None,
        typer.Option("--from", metavar="RESULT...", help="Take runners' JSON results; measure nothing."),
    ] = None,
) -> None:
    """Measure, and write the baselines that have changed."""
    from perfgate.cli.progress import show_progress
    from perfgate.gate.options import Options
    from perfgate.gate.update import update_baselines as run_update
    from perfgate.model.result import read_result
    from perfgate.report.terminal import plain

    paths, files = list(paths or ()), list(sources or ())
    if files:
        if base or keyword or marker:
            raise PerfgateError("--from takes results as they were measured; select with PATH, not --base, -k or -m")
        # In `--from a.json b.json`, the parser sees only the first file as the option's.
        files += [path for path in paths if path.endswith(".json")]
        paths = [path for path in paths if not path.endswith(".json")]
    options = Options(
        paths=paths,
        base=base,
        keyword=keyword,
        marker=marker,
        level=level.value,
        budget=budget,
        timeout=timeout,
        python=python,
    )
    with show_progress() as progress:
        update = run_update(options, progress, [read_result(file) for file in files])
    for line in _describe(update):
        print(plain(line))
    raise typer.Exit(update.status)


def _describe(update: Update) -> Iterator[str]:
    from perfgate.report import units
    from perfgate.report.rows import METRIC_LABELS
    from perfgate.report.summary import Summary

    summary = Summary(update.results)
    yield from (f"problem: {problem.message}" for result in update.results for problem in result.problems)
    if update.refusal:
        yield from (problem for problem in summary.problems if problem.startswith("Accuracy test"))
        yield from (f"wrong: {row.case.id}: {row.case.message}" for row in summary.rows if row.case.verdict == "wrong")
        yield f"No baseline was written: {update.refusal}."
        return
    for case in update.written:
        remark = f" ({case.verdict}: {case.message})" if case.message else ""
        yield f"recorded: {case.id}: {units.seconds((case.own_metrics or case.metrics)['time'].after)}{remark}"
    yield from (f"pruned: {case}" for case in update.pruned)
    yield from (f"not measured: {case.id}: {case.message}" for case in update.unmeasured)
    for case in update.absorbed:
        for name, metric in case.metrics.items():
            if metric.verdict in ("slower", "accepted"):
                change = f"{units.amount(name, metric.before)} → {units.amount(name, metric.after)}"
                label = METRIC_LABELS[name] or name
                yield f"slowdown absorbed: {case.id}: {label} {change} {units.percent(metric.change)}"
    if update.files:
        yield f"Commit: {' '.join(map(str, update.files))}"
    elif any(row.case.metrics for row in summary.rows):
        yield "No baseline has changed."
    else:
        yield "Nothing was measured, so no baseline was written."
