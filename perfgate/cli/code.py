"""`perfgate code`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from perfgate.cli import flags


def code(
    paths: flags.Paths = None,
    base: Annotated[str | None, typer.Option(metavar="REF", help="A commit, or a branch for its merge base.")] = None,
    with_packages: flags.With = None,
    with_env: flags.WithEnv = None,
    everything: Annotated[bool, typer.Option("--all", help="Try every signature, target and changed kernel.")] = False,
    timeout: Annotated[float | None, typer.Option(metavar="SECONDS", help="For one compile. Default: 300.")] = None,
    python: flags.Python = None,
    json: flags.Json = None,
    markdown: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the report to this file.")] = None,
) -> None:
    """Show how the machine code of Triton and CUDA C++ kernels changes, with no GPU."""
    from perfgate.cli.outputs import console_beside, file_of, write_record
    from perfgate.cli.progress import show_progress
    from perfgate.commands.code import compare_code
    from perfgate.model.files import require_writable, write_text
    from perfgate.pipeline.options import Options
    from perfgate.report.code import print_code_report, render_code_report, status_of_code

    options = Options(
        paths=paths or (),
        base=base,
        all=everything,
        timeout=timeout,
        python=python,
        with_packages=with_packages or (),
        with_env=flags.variables(with_env),
    )
    require_writable(file_of(json), markdown)
    with show_progress() as progress:
        report = compare_code(options, progress)
    print_code_report(report, console_beside(json))
    if json:
        write_record(report, json)
    if markdown:
        write_text(markdown, render_code_report(report))
    raise typer.Exit(status_of_code(report))
