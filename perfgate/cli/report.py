"""`perfgate report`."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Annotated

import typer

from perfgate.cli import flags


def report(
    files: Annotated[list[Path], typer.Argument(metavar="RESULT...", help="Files written by `check --json`.")],
    expect: Annotated[str, typer.Option(metavar="NAME,...", help="Runners that must all be there.")] = "",
    commit: Annotated[str, typer.Option(metavar="SHA", help="What they must have measured. Default: most did.")] = "",
    keep_earlier: Annotated[bool, typer.Option("--keep-earlier", help="Take results of earlier attempts.")] = False,
    markdown: flags.Markdown = None,
    html: flags.Html = None,
    post: Annotated[bool, typer.Option("--post", help="Create or update the pull request's comment.")] = False,
    pull_request: Annotated[int | None, typer.Option(metavar="N", min=1, help="Default: the event's.")] = None,
    key: Annotated[str, typer.Option(metavar="NAME", help="Keeps two workflows' comments apart.")] = "default",
    quiet: Annotated[bool, typer.Option("--quiet", help="Print the verdict only.")] = False,
    if_changed: Annotated[bool, typer.Option("--if-changed", help="Make no new comment if nothing changed.")] = False,
) -> None:
    """Merge runners' results into one report."""
    from perfgate.cli.outputs import Outputs
    from perfgate.judge.fleet import merge_results
    from perfgate.model.result import read_result
    from perfgate.report.summary import Summary
    from perfgate.report.terminal import make_console, plain, print_report

    outputs = Outputs(None, markdown, html)
    results = [read_result(file) for file in dict.fromkeys(files)]
    measured = {result.after_commit or "" for result in results}
    if commit:
        commits = [full for full in measured if full.startswith(commit)] or [commit]
    else:
        commits = list(measured & {os.environ.get("GITHUB_SHA") or "unset"})
    expected = [name.strip() for name in expect.split(",") if name.strip()]
    summary = Summary(merge_results(results, commits, keep_earlier=keep_earlier), expected)
    if quiet:
        print(plain(f"{summary.verdict}: {summary.headline}"))
    else:
        print_report(summary, make_console())
    outputs.write_reports(summary)
    if post:
        from perfgate.cli.publish import has_news, publish
        from perfgate.github.comment import Destination
        from perfgate.report.markdown import render_summary

        destination = Destination.from_environment(os.environ, key, pull_request)
        publish(render_summary(summary), destination, create=not if_changed or has_news(summary))
    raise typer.Exit(summary.status)
