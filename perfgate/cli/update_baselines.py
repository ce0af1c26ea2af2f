"""`perfgate update-baselines`."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Annotated

import typer

from perfgate.cli import flags
from perfgate.errors import PerfgateError

if TYPE_CHECKING:
    from collections.abc import Iterator

    from perfgate.commands.update import Update
    from perfgate.model.result import Result


def update_baselines(
    paths: flags.Paths = None,
    base: flags.Base = None,
    keyword: flags.Keyword = None,
    marker: flags.Marker = None,
    level: flags.Level = flags.LevelName.core,
    budget: flags.Budget = None,
    timeout: flags.Timeout = None,
    python: flags.Python = None,
    gpus: flags.Gpus = "1",
    sources: Annotated[
        list[str] | None,
        typer.Option(
            "--from", metavar="RESULT...", help="Take runners' JSON results, or a run's URL; measure nothing."
        ),
    ] = None,
) -> None:
    """Measure, and write the baselines that have changed."""
    from perfgate.cli.progress import show_progress
    from perfgate.commands.update import update_baselines as run_update
    from perfgate.pipeline.options import Options
    from perfgate.report.terminal import plain

    paths, files = list(paths or ()), list(sources or ())
    if files:
        if base or keyword or marker:
            raise PerfgateError("--from takes results as they were measured; select with PATH, not --base, -k or -m")
        # In `--from a.json b.json`, the parser sees only the first file as the option's.
        files += [path for path in paths if path.endswith(".json") or _is_url(path)]
        paths = [path for path in paths if path not in files]
    options = Options(
        paths=paths,
        base=base,
        keyword=keyword,
        marker=marker,
        level=level.value,
        budget=budget,
        timeout=timeout,
        python=python,
        gpus=flags.gpu_count(gpus),
    )
    with show_progress() as progress:
        update = run_update(options, progress, [result for file in files for result in _results_in(file)])
    for line in _describe(update):
        print(plain(line))
    raise typer.Exit(update.status)


def _is_url(source: str) -> bool:
    return source.startswith(("https://", "http://"))


def _results_in(source: str) -> list[Result]:
    from perfgate.model.result import read_result

    if not _is_url(source):
        return [read_result(source)]
    from perfgate.github.artifacts import download_results

    return download_results(source, os.environ)


def _describe(update: Update) -> Iterator[str]:
    from perfgate.model.metrics import METRICS
    from perfgate.report import units
    from perfgate.report.rows import Row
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
        time = Row(case, update.results[0]).amount("time", (case.own_metrics or case.metrics)["time"].after)
        yield f"recorded: {case.id}: {time}{remark}"
    yield from (f"pruned: {case}" for case in update.pruned)
    yield from (f"not measured: {case.id}: {case.message}" for case in update.unmeasured)
    for case in update.absorbed:
        for name, metric in case.metrics.items():
            if metric.verdict in ("slower", "accepted"):
                change = " → ".join(
                    Row(case, update.results[0]).amount(name, side) for side in (metric.before, metric.after)
                )
                label = METRICS[name].label or name
                yield f"slowdown absorbed: {case.id}: {label} {change} {units.percent(metric.change)}"
    if update.files:
        yield f"Commit: {' '.join(map(str, update.files))}"
    elif any(row.case.metrics for row in summary.rows):
        yield "No baseline has changed."
    else:
        yield "Nothing was measured, so no baseline was written."
