"""The commits that a workflow's run compares with. All that they need is fetched here, while there is a token."""

from __future__ import annotations

import base64
import contextlib
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

from perfgate.errors import PerfgateError
from perfgate.host import machine
from perfgate.host.scratch import open_scratch
from perfgate.model.baseline import read_baselines
from perfgate.model.config import read_config
from perfgate.model.event import Event
from perfgate.project.baselines import MachineBaselines
from perfgate.project.export import Exporter
from perfgate.project.git import GitError, Repository

_WHOLE_HISTORY = "Give actions/checkout `fetch-depth: 0`"


def base_for(event: Event, asked: str, env: Mapping[str, str]) -> str | None:
    """Of the repository in the current folder: the ref that was asked for, or else the event's."""
    repository = Repository.containing(Path.cwd())
    _lend_token(repository, env)
    require_the_change(event, repository)
    if asked:
        base: str | None = resolved(repository, asked)
    else:
        base = find_base(event, repository, has_baselines=bool(read_baselines(repository.root)))
    commits = [base] if base else _baselines_commits(repository)
    if repository.sparse_files():
        commits.append(repository.commit("HEAD"))
    for commit in commits:
        with open_scratch() as scratch:  # writing a commit out is what shows all that it needs
            Exporter(repository, scratch, fetches_submodules=True).export(commit, scratch.fresh("trees"))
    return base


def _lend_token(repository: Repository, env: Mapping[str, str]) -> None:
    """If the checkout left no credentials. These last as long as this process, and go to the server alone."""
    server, token = env.get("GITHUB_SERVER_URL"), env.get("GITHUB_TOKEN")
    known = repository.text("config", "--list").lower()
    if not (server and token) or "extraheader" in known:
        return
    credentials = base64.b64encode(f"x-access-token:{token}".encode()).decode()
    settings = {f"http.{server}/.extraheader": f"Authorization: Basic {credentials}"}
    if "core.sshcommand" not in known:  # as the checkout did for submodules
        settings[f"url.{server}/.insteadOf"] = f"git@{urlsplit(server).hostname}:"
    for name, value in settings.items():
        slot = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
        os.environ[f"GIT_CONFIG_KEY_{slot}"], os.environ[f"GIT_CONFIG_VALUE_{slot}"] = name, value
        os.environ["GIT_CONFIG_COUNT"] = str(slot + 1)


def _baselines_commits(repository: Repository) -> list[str]:
    name = machine.describe_machine(machine.find_gpus(), read_config(repository.root).machine).name
    baselines = MachineBaselines(repository, read_baselines(repository.root), name)
    return sorted(filter(None, set(map(baselines.commit_of, baselines.cases()))))


def require_the_change(event: Event, repository: Repository) -> None:
    """Some events check out the default branch, which would pass whatever the pull request does."""
    wanted = event.field("pull_request", "head", "sha") or event.field("workflow_run", "head_sha")
    head = repository.commit("HEAD")
    if not wanted or wanted in (head, *repository.parents(head)):
        return
    deepen(repository)
    if not repository.is_ancestor(str(wanted)):
        field = "pull_request.head.sha" if event.field("pull_request") else "workflow_run.head_sha"
        raise PerfgateError(
            f"the job has checked out {head[:7]}, which lacks the change's commit {str(wanted)[:7]}; "
            f"give actions/checkout `ref: ${{{{ github.event.{field} }}}}`"
        )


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


def resolved(repository: Repository, ref: str) -> str:
    """A branch or a tag is as the server has it now: a workspace that is used again keeps stale ones."""
    name, steps = re.findall(r"([^~^]*)(.*)", ref)[0]
    if name == "HEAD" or re.fullmatch(r"[0-9a-f]{7,64}", name):
        commit = fetched(repository, name)
    else:
        commit, is_branch = _newest(repository, name)
        if is_branch and not steps:
            if commit not in repository.parents("HEAD"):
                deepen(repository, "HEAD", commit)
            return repository.merge_base(commit, name)
    if steps and not repository.find_commit(commit + steps):
        deepen(repository, commit)
    return repository.commit(commit + steps)


def _newest(repository: Repository, name: str) -> tuple[str, bool]:
    """The commit, and whether it is still to be taken for a branch's."""
    try:
        return repository.fetch(re.sub(r"^(refs/remotes/)?origin/", "", name)), repository.has_fetched_a_branch()
    except GitError as error:
        if not repository.find_commit(name):
            raise PerfgateError(f"cannot get the base {name!r}: {error}. Check the action's `base`") from None
    commit = repository.base_commit(name)
    print(f"perfgate: {name} could not be fetched, so this checkout's own is used: {commit[:7]}", file=sys.stderr)
    return commit, False


def fetched(repository: Repository, ref: str) -> str:
    try:
        return repository.find_commit(ref) or repository.fetch(ref)
    except GitError as error:
        raise PerfgateError(f"cannot get the base {ref!r}: {error}. {_WHOLE_HISTORY}") from None


def deepen(repository: Repository, *commits: str) -> None:
    if repository.is_shallow():
        try:
            options = ["--no-tags", "--recurse-submodules=no", "--unshallow"]
            repository.run("fetch", *options, "origin", *map(repository.commit, commits or ["HEAD"]))
        except GitError as error:
            raise PerfgateError(f"cannot get the history: {error}. {_WHOLE_HISTORY}") from None
