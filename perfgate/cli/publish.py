"""Telling the pull request. Whatever GitHub refuses is a warning: the exit status must still carry the verdict."""

from __future__ import annotations

import os
import sys

from perfgate.github.client import Client, GitHubError
from perfgate.github.comment import Destination, post
from perfgate.github.label import LabelRefused, accepting_maintainer
from perfgate.judge.fleet import accept_slowdowns, has_slowdown
from perfgate.judge.status import Status
from perfgate.model import warnings
from perfgate.model.result import Result
from perfgate.report.annotations import command
from perfgate.report.summary import Summary
from perfgate.report.terminal import plain


def warn(message: str) -> None:
    line = (
        command("warning", f"perfgate: {message}")
        if os.environ.get("GITHUB_ACTIONS")
        else plain(f"perfgate: {message}")
    )
    print(line, file=sys.stderr)


def apply_label(results: list[Result], to: Destination, label: str, queued: bool = False) -> list[Result]:
    if not any(map(has_slowdown, results)):
        return results
    try:
        login = accepting_maintainer(Client(to.api_url, to.token), to, label, queued)
    except LabelRefused as refusal:
        results[0].warnings += warnings.sentences([warnings.LabelNotCounted(label, str(refusal))])
        return results
    reason = f"{login} accepted this commit's slowdowns with the label `{label}`; the baselines are as they were"
    return [accept_slowdowns(result, reason) for result in results] if login else results


def has_news(summary: Summary) -> bool:
    """Whether a reviewer would want a comment."""
    changed = any(row.case.verdict in ("faster", "slower", "accepted") for row in summary.rows)
    return summary.status is not Status.PASSED or changed or summary.excused or bool(summary.loosened)


def publish(comment: str, to: Destination | None, create: bool = True) -> None:
    if to is None:
        print("perfgate: this run has no pull request, so there is no comment to post", file=sys.stderr)
        return
    try:
        print(f"perfgate: {post(Client(to.api_url, to.token), to, comment, create)}", file=sys.stderr)
    except GitHubError as error:
        warn(f"the comment was not posted: {error}")
