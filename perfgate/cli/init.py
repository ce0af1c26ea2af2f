"""`perfgate init`."""

from __future__ import annotations

from typing import Annotated

import typer


def init(
    runners: Annotated[
        str, typer.Option(metavar="LABEL,...", help="Self-hosted runners to measure on. Default: one of GitHub's.")
    ] = "",
    no_tests: Annotated[
        bool, typer.Option("--no-tests", help="Do not build the project and try its tests, and so list none.")
    ] = False,
) -> None:
    """Write a configuration and a workflow for this repository."""
    from perfgate.cli.progress import show_progress
    from perfgate.commands.init import init as run_init
    from perfgate.report.terminal import plain

    labels = [name.strip() for name in runners.split(",") if name.strip()]
    with show_progress() as progress:
        setup = run_init(labels, tries_tests=not no_tests, progress=progress)
    for sentence in setup.found:
        print(plain(sentence))
    for name in setup.written:
        print(f"Wrote {name}")
    for name in setup.kept:
        print(f"Kept {name} as it is")
    for sentence in setup.to_do:
        print(plain(f"To do: {sentence}"))
    print(f"Next: {setup.next_command}")
