"""Arguments that several commands share."""

from __future__ import annotations

import enum
from pathlib import Path
from typing import Annotated, Any

import typer

from perfgate.common.percent import parse_percent
from perfgate.errors import PerfgateError


class LevelName(str, enum.Enum):
    core = "core"
    comprehensive = "comprehensive"


Paths = Annotated[
    list[str] | None,
    typer.Argument(metavar="[PATH]...", help="Benchmark folders, files or case ids. Default: all.", show_default=False),
]
Base = Annotated[
    str | None,
    typer.Option(metavar="REF", help="A commit, or a branch for its merge base. Default: each baseline's commit."),
]
Keyword = Annotated[str | None, typer.Option("-k", metavar="EXPR", help="Select tests by name, as pytest does.")]
Marker = Annotated[str | None, typer.Option("-m", metavar="EXPR", help="Select tests by marker, as pytest does.")]
Level = Annotated[LevelName, typer.Option(help="core leaves out the tests marked comprehensive.")]
Budget = Annotated[float | None, typer.Option(metavar="SECONDS", help="Stop measuring after this long.")]
Timeout = Annotated[
    float | None, typer.Option(metavar="SECONDS", help="When a benchmark counts as hung. Default: 300.")
]
Threshold = Annotated[
    str | None, typer.Option(metavar="PERCENT", help="The least change that counts, in place of the configured ones.")
]
Python = Annotated[str | None, typer.Option(metavar="EXE", help="The benchmarks' Python. Default: perfgate's own.")]
Runner = Annotated[str | None, typer.Option(metavar="NAME", help="This runner's name. Default: the machine's.")]
Jobs = Annotated[int, typer.Option(metavar="N", help="How many jobs share the 1% chance of a false alarm.")]
Gpus = Annotated[str, typer.Option(metavar="N|all", help="How many of this host's GPUs to time on at once.")]
With = Annotated[
    list[str] | None,
    typer.Option(
        "--with", metavar="REQUIREMENT", help="Give the after side this package. Repeatable.", show_default=False
    ),
]
WithEnv = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=VALUE", help="Set this for the after side's build and run. Repeatable.", show_default=False
    ),
]
Json = Annotated[Path | None, typer.Option(metavar="FILE", help="Write the result to this file; - is standard output.")]
Html = Annotated[Path | None, typer.Option(metavar="FILE", help="Write a page with tables and plots to this file.")]
Markdown = Annotated[Path | None, typer.Option(metavar="FILE", help="Write the comment to this file.")]


def gpu_count(text: str) -> Any:
    """`Options` says what is wrong with anything but a number or `all`."""
    return int(text) if text.isdecimal() else text


def variables(assignments: list[str] | None) -> dict[str, str]:
    for text in assignments or ():
        if "=" not in text:
            raise PerfgateError(f"--with-env takes NAME=VALUE, not {text!r}")
    return dict(text.partition("=")[::2] for text in assignments or ())


def percentage(threshold: str | None) -> float | None:
    try:
        return None if threshold is None else parse_percent(threshold)
    except ValueError as error:
        raise PerfgateError(f"--threshold: {error}") from None
