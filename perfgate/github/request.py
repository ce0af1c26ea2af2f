"""A maintainer's `/perfgate` comment. It runs no code: it has the pull request's own workflow run again."""

from __future__ import annotations

import re
from typing import Any
from urllib.parse import quote

from perfgate.errors import PerfgateError
from perfgate.github.client import Client, GitHubError
from perfgate.github.label import can_write, created
from perfgate.model.event import Event

_COMMAND = re.compile(r"/perfgate(?:[ \t]+(?P<commit>[0-9a-f]{7,64}))?[ \t]*(\r?\n|\Z)")
_POLL_SECONDS = 30.0


def request_run(client: Client, repository: str, event: Event, workflow: str) -> Any:
    """Returns the run as it was before, or None if the event is no request.

    Only a run that is older than the comment counts, so a later push is not measured by it.
    """
    body = str(event.field("comment", "body")).lstrip()
    if body.split()[:1] != ["/perfgate"] or not event.field("issue", "pull_request"):
        return None
    if not (command := _COMMAND.match(body)):
        raise PerfgateError("write `/perfgate` alone on its line, or with at least 7 characters of the head commit")
    login = str(event.field("comment", "user", "login"))
    try:
        if not can_write(client, repository, login):
            raise PerfgateError(f"{login} cannot write to this repository, and so cannot ask for a measurement")
        head = client.call("GET", f"/repos/{repository}/pulls/{event.field('issue', 'number')}")["head"]
        if not head["sha"].startswith(command["commit"] or ""):
            raise PerfgateError(f"the pull request is at {head['sha'][:7]}, not {command['commit']}; review that first")
        run = _run_of(client, repository, workflow, head)
        if created(run) >= created(event.field("comment")):
            raise PerfgateError(f"{head['sha'][:7]} was pushed after the comment; review it, and comment again")
        if run["status"] != "completed":
            raise PerfgateError(f"the run of {head['sha'][:7]} has not ended; comment again when it has")
        client.call("POST", f"/repos/{repository}/actions/runs/{run['id']}/rerun")
    except GitHubError as error:
        raise PerfgateError(f"cannot start the measurement: {error}") from None
    return run


def cannot_comment(run: Any, repository: str) -> bool:
    """A fork's run has a read-only token, and so has Dependabot's."""
    is_own = (run.get("head_repository") or {}).get("full_name") == repository
    return not is_own or run["head_branch"].startswith("dependabot/")


def next_attempt(client: Client, repository: str, run: Any) -> Any:
    """Waits for it to end, for as long as the job may."""
    try:
        while True:
            now = client.call("GET", f"/repos/{repository}/actions/runs/{run['id']}")
            if now["status"] == "completed" and now["run_attempt"] > run["run_attempt"]:
                return now
            client.sleep(_POLL_SECONDS)
    except GitHubError as error:
        raise PerfgateError(f"cannot follow the measurement: {error}") from None


def requester(client: Client, repository: str, event: Event, run: str) -> str:
    """Who has asked for this run. The number of its attempt cannot tell, since an approval may raise that too."""
    head = str(event.field("pull_request", "head", "sha"))
    try:
        began = created(client.call("GET", f"/repos/{repository}/actions/runs/{run}"))
        for comment in client.pages(f"/repos/{repository}/issues/{event.pull_request}/comments"):
            command = _COMMAND.match((comment.get("body") or "").lstrip())
            if command and head.startswith(command["commit"] or "") and created(comment) > began:
                login = (comment.get("user") or {}).get("login")
                if login and can_write(client, repository, login):
                    return str(login)
    except GitHubError as error:
        raise PerfgateError(f"cannot tell whether a measurement was asked for: {error}") from None
    raise PerfgateError(f"{head[:7]} is not measured until a maintainer comments `/perfgate`")


def _run_of(client: Client, repository: str, workflow: str, head: Any) -> Any:
    path = f"/repos/{repository}/actions/workflows/{quote(workflow, safe='')}/runs"
    runs = client.pages(path, under="workflow_runs", head_sha=head["sha"], event="pull_request")
    own = [run for run in runs if run["head_branch"] == head["ref"]]
    if not own:
        raise PerfgateError(f"{workflow} has no `pull_request` run of {head['sha'][:7]}; check the action's `workflow`")
    return max(own, key=created)
