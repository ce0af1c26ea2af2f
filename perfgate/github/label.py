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


def accepting_maintainer(client: Client, to: Destination, label: str) -> str | None:
    """Who accepted this run's commit, if anyone.

    A push starts a new run, so a label that is older than the run was given to an earlier commit.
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
        latest = max(events, key=_created)
        if _created(latest) <= _created(client.call("GET", f"{repository}/actions/runs/{to.run[0]}")):
            raise LabelRefused("it is older than this commit's run; remove it and add it again")
        login = str(latest["actor"]["login"])
        if client.call("GET", f"{repository}/collaborators/{quote(login)}/permission")["permission"] in (
            "admin",
            "write",
        ):
            return login
    except (GitHubError, LookupError, TypeError, ValueError) as error:
        raise LabelRefused(f"it could not be verified, which needs `actions: read` ({error})") from None
    raise LabelRefused(f"{login}, who added it, cannot write to this repository")


def _created(record: Any) -> datetime.datetime:
    return datetime.datetime.fromisoformat(record["created_at"].replace("Z", "+00:00"))
