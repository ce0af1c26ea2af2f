"""`perfgate watch`."""

from __future__ import annotations

from typing import Annotated

import typer

from perfgate.cli import flags


def watch(
    paths: flags.Paths = None,
    base: Annotated[str, typer.Option(metavar="REF", help="A commit, or a branch for its merge base.")] = "HEAD",
    keyword: flags.Keyword = None,
    marker: flags.Marker = None,
    level: flags.Level = flags.LevelName.core,
    threshold: flags.Threshold = None,
    budget: flags.Budget = None,
    timeout: flags.Timeout = None,
    python: flags.Python = None,
    json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each verdict, for a program.")] = False,
) -> None:
    """Judge the working tree again at each save."""
    from perfgate.cli.watching import keep_watching
    from perfgate.pipeline.options import Options

    options = Options(
        paths=paths or (),
        base=base,
        keyword=keyword,
        marker=marker,
        level=level.value,
        threshold=flags.percentage(threshold),
        budget=budget,
        timeout=timeout,
        python=python,
    )
    keep_watching(options, json)
