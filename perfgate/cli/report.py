"""`perfgate report`."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from perfgate.cli import flags


def report(
    files: Annotated[list[Path], typer.Argument(metavar="RESULT...", help="Files written by `check --json`.")],
    expect: Annotated[str, typer.Option(metavar="NAME,...", help="Runners that must all be there.")] = "",
    markdown: flags.Markdown = None,
    post: Annotated[bool, typer.Option("--post", help="Create or update the pull request's comment.")] = False,
    key: Annotated[str, typer.Option(metavar="NAME", help="Keeps two workflows' comments apart.")] = "default",
    quiet: Annotated[bool, typer.Option("--quiet", help="Print the verdict only.")] = False,
) -> None:
    """Merge runners' results into one report."""
    from perfgate.model.files import write_text
    from perfgate.model.result import read_result
    from perfgate.report.markdown import render_markdown
    from perfgate.report.summary import Summary
    from perfgate.report.terminal import make_console, print_report

    results = [read_result(file) for file in dict.fromkeys(files)]
    expected = [name.strip() for name in expect.split(",") if name.strip()]
    summary = Summary(results, expected)
    if quiet:
        print(f"{summary.verdict}: {summary.headline}")
    else:
        print_report(summary, make_console())
    comment = render_markdown(results, expected) if markdown or post else ""
    if markdown:
        write_text(markdown, comment)
    if post:
        _post(comment, key)
    raise typer.Exit(summary.status)


def _post(comment: str, key: str) -> None:
    """GitHub's refusal is a warning: the exit status must still carry the verdict."""
    from perfgate.github.client import Client, GitHubError
    from perfgate.github.comment import Destination, post
    from perfgate.report.terminal import plain

    destination = Destination.from_environment(os.environ, key)
    if destination is None:
        print("perfgate: this run has no pull request, so there is no comment to post", file=sys.stderr)
        return
    try:
        print(
            f"perfgate: {post(Client(destination.api_url, destination.token), destination, comment)}", file=sys.stderr
        )
    except GitHubError as error:
        prefix = "::warning::" if os.environ.get("GITHUB_ACTIONS") else ""
        print(f"{prefix}perfgate: the comment was not posted: {plain(str(error))}", file=sys.stderr)
