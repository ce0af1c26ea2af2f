"""`perfgate calibrate`."""

from __future__ import annotations

from typing import Annotated

import typer

from perfgate.cli import flags
from perfgate.errors import PerfgateError


def calibrate(
    paths: flags.Paths = None,
    keyword: flags.Keyword = None,
    marker: flags.Marker = None,
    level: flags.Level = flags.LevelName.core,
    runs: Annotated[int, typer.Option(metavar="N", help="How many runs on identical code.")] = 5,
    slowdowns: Annotated[str, typer.Option(metavar="PERCENT,...", help="One more run for each.")] = "3%,5%,10%",
    budget: flags.Budget = None,
    timeout: flags.Timeout = None,
    python: flags.Python = None,
    runner: flags.Runner = None,
    jobs: flags.Jobs = 1,
    json: flags.Json = None,
) -> None:
    """Find out what this runner can resolve."""
    from perfgate.cli.outputs import console_beside, file_of, write_record
    from perfgate.cli.progress import show_progress
    from perfgate.commands.calibrate import calibrate as run_calibration
    from perfgate.common.percent import parse_percent
    from perfgate.judge.status import Status
    from perfgate.model.files import require_writable
    from perfgate.pipeline.options import Options
    from perfgate.report.calibration import print_calibration

    try:
        sizes = [parse_percent(size) for size in slowdowns.split(",") if size.strip()]
    except ValueError as error:
        raise PerfgateError(f"--slowdowns: {error}") from None
    options = Options(
        paths=paths or (),
        keyword=keyword,
        marker=marker,
        level=level.value,
        budget=budget,
        timeout=timeout,
        python=python,
        runner=runner,
        jobs=jobs,
    )
    require_writable(file_of(json))
    with show_progress() as progress:
        found = run_calibration(options, progress, runs, sizes)
    print_calibration(found, console_beside(json))
    if json:
        write_record(found, json)
    raise typer.Exit(Status.INCOMPLETE if found.problems else Status.PASSED)
