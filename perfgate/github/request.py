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


def request_run(client: Client, repository: str, event: Event, workflow: str) -> str:
    """Says what was done. Only a run that is older than the comment counts, so a later push is not measured by it."""
    body = str(event.field("comment", "body")).lstrip()
    if body.split()[:1] != ["/perfgate"] or not event.field("issue", "pull_request"):
        return "this is no `/perfgate` comment on a pull request"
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
    return f"run {run['id']} measures {head['sha'][:7]} now"


def _run_of(client: Client, repository: str, workflow: str, head: Any) -> Any:
    path = f"/repos/{repository}/actions/workflows/{quote(workflow, safe='')}/runs"
    runs = client.pages(path, under="workflow_runs", head_sha=head["sha"], event="pull_request")
    own = [run for run in runs if run["head_branch"] == head["ref"]]
    if not own:
        raise PerfgateError(f"{workflow} has no `pull_request` run of {head['sha'][:7]}; check the action's `workflow`")
    return max(own, key=created)
