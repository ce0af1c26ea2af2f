"""`perfgate list`."""

from __future__ import annotations

from typing import Annotated

import typer

from perfgate.cli import flags


def list_cases(
    paths: flags.Paths = None,
    base: Annotated[str | None, typer.Option(metavar="REF", help="Only what the change since then selects.")] = None,
    keyword: flags.Keyword = None,
    marker: flags.Marker = None,
    level: flags.Level = flags.LevelName.core,
    python: flags.Python = None,
    json: flags.Json = None,
) -> None:
    """Show the cases that a check would run, and their last cost, without timing anything."""
    from perfgate.cli.outputs import console_beside, file_of, write_record
    from perfgate.cli.progress import show_progress
    from perfgate.commands.listing import list_cases as find_cases
    from perfgate.judge.status import Status
    from perfgate.model.files import require_writable
    from perfgate.pipeline.options import Options
    from perfgate.report.listing import print_list

    options = Options(paths=paths or (), base=base, keyword=keyword, marker=marker, level=level.value, python=python)
    require_writable(file_of(json))
    with show_progress() as progress:
        listing = find_cases(options, progress)
    print_list(listing, console_beside(json))
    if json:
        write_record(listing, json)
    raise typer.Exit(Status.INCOMPLETE if listing.problems else Status.PASSED)
