"""`perfgate compare`."""

from __future__ import annotations

import enum
import os
from pathlib import Path
from typing import Annotated

import typer

from perfgate.cli import flags
from perfgate.errors import PerfgateError


class Direction(str, enum.Enum):
    smaller = "smaller"
    bigger = "bigger"


def compare(
    before: Annotated[Path, typer.Argument(metavar="BEFORE")],
    after: Annotated[
        Path | None, typer.Argument(metavar="[AFTER]", help="Leave it out if BEFORE is timeit output of both sides.")
    ] = None,
    threshold: Annotated[
        str | None, typer.Option(metavar="PERCENT", help="Default: the configuration's, or 10%.")
    ] = None,
    better: Annotated[Direction | None, typer.Option(help="For figures that are neither times nor rates.")] = None,
    key: Annotated[str, typer.Option(metavar="COLUMN,...", help="Tables: the columns that name a case.")] = "",
    value: Annotated[str, typer.Option(metavar="COLUMN", help="Tables: the column to judge.")] = "",
    unit: Annotated[str | None, typer.Option(metavar="UNIT", help="Tables: its unit, such as us or GB/s.")] = None,
    labels: Annotated[
        str, typer.Option(metavar="BEFORE,AFTER", help="One file: its sides' labels, if not such as main and PR.")
    ] = "",
    require_all: Annotated[
        bool, typer.Option("--require-all", help="A case that AFTER lacks makes the run incomplete.")
    ] = False,
    runner: Annotated[
        str | None, typer.Option(metavar="NAME", help="The name in reports. Default: the format's.")
    ] = None,
    json: flags.Json = None,
    markdown: flags.Markdown = None,
    html: flags.Html = None,
) -> None:
    """Judge two result files, perfgate's or another tool's."""
    from perfgate.cli.outputs import Outputs
    from perfgate.commands.compare import compare as run_comparison
    from perfgate.model.config import Columns, Layout
    from perfgate.model.event import attempt_of

    if bool(key) != bool(value) or (unit and not value):
        raise PerfgateError("a table needs both --key and --value")
    limit = flags.percentage(threshold)
    columns = Columns([name.strip() for name in key.split(",")], value, unit) if key else None
    outputs = Outputs(json, markdown, html)
    layout = Layout(None, columns, better.value if better else None)
    sides = [label.strip() for label in labels.split(",")] if labels else []
    result = run_comparison(before, after, limit, runner, layout, require_all=require_all, labels=sides)
    result.attempt = attempt_of(os.environ)
    raise typer.Exit(outputs.deliver(result))
