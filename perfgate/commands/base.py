"""The commit that a workflow's run compares with."""

from __future__ import annotations

import base64
import contextlib
import os
from collections.abc import Mapping
from pathlib import Path

from perfgate.errors import PerfgateError
from perfgate.model.baseline import read_baselines
from perfgate.model.event import Event
from perfgate.project.git import GitError, Repository


def base_for(event: Event, asked: str, env: Mapping[str, str]) -> str | None:
    """Of the repository in the current folder: the ref that was asked for, or else the event's."""
    repository = Repository.containing(Path.cwd())
    server, token = env.get("GITHUB_SERVER_URL"), env.get("GITHUB_TOKEN")
    if server and token and "extraheader" not in repository.text("config", "--list").lower():
        # The checkout left no credentials. These last as long as this process, and go to the server alone.
        credentials = base64.b64encode(f"x-access-token:{token}".encode()).decode()
        slot = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
        os.environ[f"GIT_CONFIG_KEY_{slot}"] = f"http.{server}/.extraheader"
        os.environ[f"GIT_CONFIG_VALUE_{slot}"] = f"Authorization: Basic {credentials}"
        os.environ["GIT_CONFIG_COUNT"] = str(slot + 1)
    if asked:
        return fetched(repository, asked)
    return find_base(event, repository, has_baselines=bool(read_baselines(repository.root)))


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
