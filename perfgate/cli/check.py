"""`perfgate check`."""

from __future__ import annotations

from typing import Annotated

import typer

from perfgate.cli import flags


def check(
    paths: flags.Paths = None,
    base: flags.Base = None,
    stored: Annotated[bool, typer.Option("--stored", help="Judge by the committed numbers alone.")] = False,
    keyword: flags.Keyword = None,
    marker: flags.Marker = None,
    level: flags.Level = flags.LevelName.core,
    budget: flags.Budget = None,
    timeout: flags.Timeout = None,
    python: flags.Python = None,
    runner: flags.Runner = None,
    jobs: flags.Jobs = 1,
    json: flags.Json = None,
    markdown: flags.Markdown = None,
) -> None:
    """Test accuracy and speed, before against after."""
    from perfgate.cli.progress import show_progress
    from perfgate.gate.check import check as run_check
    from perfgate.gate.options import Options
    from perfgate.model.files import require_writable, write_text
    from perfgate.model.result import write_result
    from perfgate.report.markdown import render_markdown
    from perfgate.report.summary import Summary
    from perfgate.report.terminal import make_console, print_report

    options = Options(
        paths=paths or (),
        base=base,
        stored=stored,
        keyword=keyword,
        marker=marker,
        level=level.value,
        budget=budget,
        timeout=timeout,
        python=python,
        runner=runner,
        jobs=jobs,
    )
    require_writable(json, markdown)
    with show_progress() as progress:
        result = run_check(options, progress)
    summary = Summary([result])
    try:
        if json:
            write_result(result, json)
        if markdown:
            write_text(markdown, render_markdown(result))
    finally:
        print_report(summary, make_console())
    raise typer.Exit(summary.status)
