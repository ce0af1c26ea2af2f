"""`perfgate init`."""

from __future__ import annotations

from typing import Annotated

import typer


def init(
    runners: Annotated[
        str, typer.Option(metavar="LABEL,...", help="Self-hosted runners to measure on. Default: one of GitHub's.")
    ] = "",
) -> None:
    """Write a configuration and a workflow for this repository."""
    from perfgate.commands.init import STARTER_FILE
    from perfgate.commands.init import init as run_init
    from perfgate.model import words

    setup = run_init([name.strip() for name in runners.split(",") if name.strip()])
    if setup.benchmarks:
        print(f"Found benchmarks in {words.listed(setup.benchmarks)}")
    for name in setup.written:
        print(f"Wrote {name}")
    for name in setup.kept:
        print(f"Kept {name} as it is")
    if setup.placeholder:
        print(f"Make {STARTER_FILE} call your own code: it has only an example.")
    print(f"Next: {setup.next_command}")
