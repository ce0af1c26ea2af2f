"""The workflow run that this process is part of, from the `GITHUB_*` variables."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from perfgate.errors import PerfgateError
from perfgate.measure.git import GitError, Repository
from perfgate.model.files import read_text

# These hold a write token and the repository's secrets, whoever wrote the code.
_PRIVILEGED = ("pull_request_target", "workflow_run", "issue_comment")


@dataclass(frozen=True)
class Event:
    name: str
    payload: Mapping[str, Any]
    ref: str = ""

    @classmethod
    def from_environment(cls, env: Mapping[str, str]) -> Event:
        path = env.get("GITHUB_EVENT_PATH")
        try:
            payload = json.loads(read_text(Path(path))) if path else {}
        except ValueError as error:
            raise PerfgateError(f"{path} (GITHUB_EVENT_PATH) is not JSON: {error}") from None
        return cls(
            env.get("GITHUB_EVENT_NAME", ""), payload if isinstance(payload, dict) else {}, env.get("GITHUB_REF", "")
        )

    def field(self, *keys: str) -> Any:
        value: Any = self.payload
        for key in keys:
            value = value.get(key) if isinstance(value, Mapping) else None
        return value

    @property
    def pull_request(self) -> int | None:
        number = self.field("pull_request", "number") or self.field("number")
        if isinstance(number, int):
            return number
        match = re.match(r"refs/pull/(\d+)/", self.ref)
        return int(match[1]) if match else None

    def require_trusted_code(self) -> None:
        if self.name not in _PRIVILEGED:
            return
        head = self.field("pull_request", "head", "repo", "full_name") or self.field(
            "workflow_run", "head_repository", "full_name"
        )
        if head is None or head != self.field("repository", "full_name"):
            raise PerfgateError(
                f"a {self.name} run holds a write token, so perfgate will not run code that may be a fork's; "
                "trigger this workflow on pull_request"
            )


def attempt_of(env: Mapping[str, str]) -> int:
    """Zero outside a workflow."""
    attempt = env.get("GITHUB_RUN_ATTEMPT", "")
    return int(attempt) if attempt.isdecimal() else 0


def find_base(event: Event, repository: Repository, has_baselines: bool) -> str | None:
    """The commit to compare with, fetched if need be; None to compare with the baselines' commits."""
    head = repository.commit("HEAD")
    parents = repository.parents(head)
    if event.field("pull_request"):
        if len(parents) == 2 and parents[1] == event.field("pull_request", "head", "sha"):
            return fetched(repository, parents[0])  # GitHub's test merge; the event's base.sha may be stale
        deepen(repository)
        base = fetched(repository, str(event.field("pull_request", "base", "sha")))
        branch = repository.find_commit(f"origin/{event.field('pull_request', 'base', 'ref')}")
        return repository.text("merge-base", head, *filter(None, [base, branch]))
    if event.name == "merge_group":
        return fetched(repository, str(event.field("merge_group", "base_sha")))
    if has_baselines:
        deepen(repository)
        return None
    if str(event.field("before") or "").strip("0"):
        with contextlib.suppress(PerfgateError):  # gone after a force-push
            return fetched(repository, event.field("before"))
    return fetched(repository, parents[0]) if parents else None


def fetched(repository: Repository, ref: str) -> str:
    if commit := repository.find_commit(ref):
        return commit
    depth = ["--depth=1"] if repository.is_shallow() else []
    try:
        repository.run("fetch", "--no-tags", *depth, "--end-of-options", "origin", ref)
    except GitError as error:
        raise PerfgateError(f"cannot get the base {ref!r}: {error}. Give actions/checkout `fetch-depth: 0`") from None
    return repository.commit("FETCH_HEAD")


def deepen(repository: Repository) -> None:
    if repository.is_shallow():
        try:
            repository.run("fetch", "--no-tags", "--unshallow", "origin", repository.commit("HEAD"))
        except GitError as error:
            raise PerfgateError(f"cannot get the history: {error}. Give actions/checkout `fetch-depth: 0`") from None
