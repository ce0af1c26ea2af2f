"""Keeping one comment on a pull request up to date."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from perfgate.errors import PerfgateError
from perfgate.github.client import ATTEMPTS, PUBLIC_API, Client, GitHubError
from perfgate.model.event import Event

DEFAULT_KEY = "default"
_MARKER = re.compile(r"<!-- perfgate key=(?P<key>[\w.-]+) run=(?P<run>\d{1,30})\.(?P<attempt>\d{1,9}) -->")
_WORKFLOW_LOGIN = "github-actions[bot]"
_SETTLING_SECONDS = 1.0


def require_key(key: str) -> str:
    if not re.fullmatch(r"[\w.-]{1,100}", key) or "--" in key:
        raise PerfgateError(f"the comment key {key!r} may hold only letters, digits, '.', '_' and single '-'")
    return key


class _Comment(NamedTuple):
    id: int
    run: tuple[int, int]
    body: str
    author: str = ""


@dataclass(frozen=True)
class Destination:
    api_url: str
    token: str
    repository: str
    pull_request: int
    key: str = DEFAULT_KEY
    run: tuple[int, int] = (0, 0)  # id and attempt; a later push gets a higher id

    @classmethod
    def from_environment(
        cls, env: Mapping[str, str], key: str = DEFAULT_KEY, pull_request: int | None = None
    ) -> Destination | None:
        """None if the run has no pull request."""
        require_key(key)
        if not re.fullmatch(r"[\w.-]+/[\w.-]+", env.get("GITHUB_REPOSITORY", "")):
            raise PerfgateError("--post needs GITHUB_REPOSITORY (owner/name); run it in GitHub Actions, or set it")
        event = Event.from_environment(env)
        pull_request = pull_request or event.pull_request
        if pull_request is None:
            if not event.name:
                raise PerfgateError(
                    "--post needs a pull request; set GITHUB_EVENT_PATH, or GITHUB_REF=refs/pull/N/merge"
                )
            return None
        if not (token := env.get("GITHUB_TOKEN", "").strip()):
            raise PerfgateError("--post needs GITHUB_TOKEN; add `env: GITHUB_TOKEN: ${{ github.token }}` to the step")
        run, attempt = (
            int(v) if (v := env.get(f"GITHUB_RUN_{name}", "")).isdigit() else 0 for name in ("ID", "ATTEMPT")
        )
        api_url = env.get("GITHUB_API_URL") or PUBLIC_API
        return cls(api_url, token, env["GITHUB_REPOSITORY"], pull_request, key, (run, attempt))


def post(client: Client, to: Destination, markdown: str, create: bool = True) -> str:
    """Create or edit the comment, and say which was done. Without `create`, only one that is there is edited.

    GitHub cannot write on a condition, so each write is followed by a second look. Whoever then sees an older report
    than its own, or several comments, puts that right: the first comment stays, with the newest report.
    """
    own = _Comment(0, to.run, f"<!-- perfgate key={to.key} run={to.run[0]}.{to.run[1]} -->\n{markdown}")
    issues = f"/repos/{to.repository}/issues"
    known = _own_login(client)
    login, done = known or _WORKFLOW_LOGIN, ""
    for attempt in range(1, ATTEMPTS + 3):
        try:
            marked = _marked(client.pages(f"{issues}/{to.pull_request}/comments"), to.key)
        except GitHubError:
            if done:
                return done
            raise
        ours = [comment for comment in marked if comment.author == login]  # anyone can type the marker
        may_be_an_apps = not known and any(comment.author.endswith("[bot]") for comment in marked)
        if not (ours or create or may_be_an_apps):
            return done or "nothing has changed, so no comment was made"
        newest = max([own, *ours], key=lambda comment: comment.run) if to.run[0] else own
        try:
            if not ours and not done:
                created = client.call("POST", f"{issues}/{to.pull_request}/comments", {"body": own.body})
                login = _author(created) or login  # an app's token learns its name only now
                done = f"created the comment on #{to.pull_request}"
            elif ours and (ours[0].run < newest.run or (newest is own and not _shows(ours, done))):
                client.call("PATCH", f"{issues}/comments/{ours[0].id}", {"body": newest.body})
                done = done or f"updated the comment on #{to.pull_request}"
                _delete(client, issues, ours[1:])
            else:
                _delete(client, issues, ours[1:])
                return done if newest is own else "left the comment as it is: a newer run has written it"
        except GitHubError as error:
            # The comment was deleted since the listing, or the POST may have arrived: look again.
            if attempt >= ATTEMPTS or not (error.status == 404 if ours else error.transient):
                raise
        client.sleep(_SETTLING_SECONDS * (1 if done else attempt))
    return done


def _shows(ours: list[_Comment], done: str) -> bool:
    """Whether this report has been written, and not to a comment that must go."""
    return bool(done) and len(ours) == 1


def _delete(client: Client, issues: str, comments: list[_Comment]) -> None:
    for comment in comments:
        with contextlib.suppress(GitHubError):  # the other report has done it, or the next one will
            client.call("DELETE", f"{issues}/comments/{comment.id}")


def _own_login(client: Client) -> str | None:
    try:
        user = client.call("GET", "/user")
    except GitHubError as error:  # a workflow's or an app's token may not ask who it is
        if error.status not in (403, 404):
            raise
        return None
    return _author({"user": user})


def _author(comment: Any) -> str | None:
    user = comment.get("user") if isinstance(comment, dict) else None
    return user.get("login") if isinstance(user, dict) else None


def _marked(comments: Iterable[Any], key: str) -> list[_Comment]:
    return sorted(
        _Comment(comment["id"], (int(marker["run"]), int(marker["attempt"])), comment["body"], _author(comment) or "")
        for comment in comments
        if (marker := _MARKER.match(comment.get("body") or "")) and marker["key"] == key
    )
