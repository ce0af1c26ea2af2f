"""Telling the pull request. Whatever GitHub refuses is a warning: the exit status must still carry the verdict."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence

from perfgate.github.client import Client, GitHubError
from perfgate.github.comment import Destination, post
from perfgate.github.label import LabelRefused, accepting_maintainer
from perfgate.judge.fleet import accept_slowdowns
from perfgate.model.result import Result
from perfgate.report.annotations import command
from perfgate.report.terminal import plain


def warn(message: str) -> None:
    line = (
        command("warning", f"perfgate: {message}")
        if os.environ.get("GITHUB_ACTIONS")
        else plain(f"perfgate: {message}")
    )
    print(line, file=sys.stderr)


def apply_label(results: Sequence[Result], to: Destination, label: str) -> None:
    failures = [(case.verdict for r in results for case in r.cases), (p.kind for r in results for p in r.problems)]
    if not any("slower" in kinds for kinds in failures):
        return
    try:
        if login := accepting_maintainer(Client(to.api_url, to.token), to, label):
            reason = (
                f"{login} accepted this commit's slowdowns with the label `{label}`; the baselines are as they were"
            )
            accept_slowdowns(results, reason)
    except LabelRefused as refusal:
        results[0].warnings.append(f"The label `{label}` does not count: {refusal}.")


def publish(comment: str, to: Destination | None) -> None:
    if to is None:
        print("perfgate: this run has no pull request, so there is no comment to post", file=sys.stderr)
        return
    try:
        print(f"perfgate: {post(Client(to.api_url, to.token), to, comment)}", file=sys.stderr)
    except GitHubError as error:
        warn(f"the comment was not posted: {error}")
