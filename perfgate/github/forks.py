"""Finding the pull request of a `workflow_run` event, whose own list of them is empty for a fork."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from perfgate.github.client import Client, GitHubError
from perfgate.model.event import Event

_MOST_CLAIMS = 3


def pull_request_of_run(client: Client, repository: str, event: Event, claimed: Iterable[int]) -> int | None:
    """Results can claim any number, so a pull request counts only if its head is the one that the run measured."""
    if event.field("workflow_run", "event") != "pull_request":
        return None
    owner_and_name = event.field("workflow_run", "head_repository", "full_name")
    branch = event.field("workflow_run", "head_branch")
    wanted = (event.field("workflow_run", "head_sha"), owner_and_name, branch)

    def matches(pull: Any) -> bool:
        head = pull.get("head") or {}
        return all(wanted) and (head.get("sha"), (head.get("repo") or {}).get("full_name"), head.get("ref")) == wanted

    for number in sorted(set(claimed))[:_MOST_CLAIMS]:
        try:
            if matches(client.call("GET", f"/repos/{repository}/pulls/{number}")):
                return number
        except GitHubError as error:
            if error.status != 404:
                raise
    pulls = client.pages(f"/repos/{repository}/pulls", head=f"{str(owner_and_name).partition('/')[0]}:{branch}")
    return next((int(pull["number"]) for pull in pulls if matches(pull)), None)
