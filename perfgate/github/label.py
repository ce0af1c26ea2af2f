"""Accepting a commit's slowdowns by a maintainer's label."""

from __future__ import annotations

import datetime
from typing import Any
from urllib.parse import quote

from perfgate.github.client import Client, GitHubError
from perfgate.github.comment import Destination

DEFAULT_LABEL = "perfgate-accept"


class LabelRefused(Exception):
    """The label is there, and does not count."""


def accepting_maintainer(client: Client, to: Destination, label: str, queued: bool = False) -> str | None:
    """Who accepted this run's commit, if anyone.

    A push starts a new run, so a label that is older than the run was given to an earlier commit. In the merge
    queue, the run that counts is the one that the pull request had.
    """
    repository = f"/repos/{to.repository}"
    issue = f"{repository}/issues/{to.pull_request}"
    try:
        labels = list(client.pages(f"{issue}/labels"))
    except GitHubError:  # most pull requests have no label, and posting reports the same trouble
        return None
    try:
        if not any(found["name"] == label for found in labels):
            return None
        events = [e for e in client.pages(f"{issue}/events") if e["event"] == "labeled" and e["label"]["name"] == label]
        latest, run = max(events, key=created), client.call("GET", f"{repository}/actions/runs/{to.run[0]}")
        if created(latest) <= created(_run_before_the_queue(client, to, run) if queued else run):
            raise LabelRefused("it is older than this commit's run; remove it and add it again")
        login = str(latest["actor"]["login"])
        if can_write(client, to.repository, login):
            return login
    except (GitHubError, LookupError, TypeError, ValueError) as error:
        raise LabelRefused(f"it could not be verified, which needs `actions: read` ({error})") from None
    raise LabelRefused(f"{login}, who added it, cannot write to this repository")


def _run_before_the_queue(client: Client, to: Destination, queued: Any) -> Any:
    """This workflow's last run of the pull request's head, or if it runs only in the queue, any workflow's first."""
    head = client.call("GET", f"/repos/{to.repository}/pulls/{to.pull_request}")["head"]["sha"]
    runs = list(client.pages(f"/repos/{to.repository}/actions/runs", under="workflow_runs", head_sha=head))
    if not runs:
        raise LabelRefused("no run shows when the pull request's last commit was pushed")
    own = [run for run in runs if run["workflow_id"] == queued["workflow_id"]]
    return max(own, key=created) if own else min(runs, key=created)


def can_write(client: Client, repository: str, login: str) -> bool:
    answer = client.call("GET", f"/repos/{repository}/collaborators/{quote(login)}/permission")
    return answer["permission"] in ("admin", "write")


def created(record: Any) -> datetime.datetime:
    return datetime.datetime.fromisoformat(record["created_at"].replace("Z", "+00:00"))
