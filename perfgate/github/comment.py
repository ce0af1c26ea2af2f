"""Keeping one comment on a pull request up to date."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from perfgate.errors import PerfgateError
from perfgate.github.client import ATTEMPTS, Client, GitHubError
from perfgate.github.event import Event

DEFAULT_KEY = "default"
_MARKER = re.compile(r"<!-- perfgate key=(?P<key>[\w.-]+) run=(?P<run>\d{1,30})\.(?P<attempt>\d{1,9}) -->")


@dataclass(frozen=True)
class Destination:
    api_url: str
    token: str
    repository: str
    pull_request: int
    key: str = DEFAULT_KEY
    run: tuple[int, int] = (0, 0)  # id and attempt; a later push gets a higher id

    @classmethod
    def from_environment(cls, env: Mapping[str, str], key: str = DEFAULT_KEY) -> Destination | None:
        """None if the run has no pull request."""
        if not re.fullmatch(r"[\w.-]{1,100}", key) or "--" in key:
            raise PerfgateError(f"the comment key {key!r} may hold only letters, digits, '.', '_' and single '-'")
        if not re.fullmatch(r"[\w.-]+/[\w.-]+", env.get("GITHUB_REPOSITORY", "")):
            raise PerfgateError("--post needs GITHUB_REPOSITORY (owner/name); run it in GitHub Actions, or set it")
        event = Event.from_environment(env)
        if event.pull_request is None:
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
        api_url = env.get("GITHUB_API_URL") or "https://api.github.com"
        return cls(api_url, token, env["GITHUB_REPOSITORY"], event.pull_request, key, (run, attempt))


def post(client: Client, to: Destination, markdown: str) -> str:
    """Create or edit the comment, and say which was done."""
    body = {"body": f"<!-- perfgate key={to.key} run={to.run[0]}.{to.run[1]} -->\n{markdown}"}
    issues = f"/repos/{to.repository}/issues"
    login = _own_login(client)
    for attempt in range(1, ATTEMPTS + 1):
        comments = client.pages(f"{issues}/{to.pull_request}/comments")
        ours = [(comment["id"], run) for comment in comments if (run := _run_of(comment, login, to.key))]
        if to.run[0] and any(run > to.run for _, run in ours):
            return "left the comment as it is: a newer run has written it"
        try:
            if not ours:
                client.call("POST", f"{issues}/{to.pull_request}/comments", body)
                return f"created the comment on #{to.pull_request}"
            client.call("PATCH", f"{issues}/comments/{ours[0][0]}", body)
            return f"updated the comment on #{to.pull_request}"
        except GitHubError as error:
            # The comment was deleted since the listing, or the POST may have arrived: look again.
            if attempt == ATTEMPTS or not (error.status == 404 if ours else error.transient):
                raise
            client.sleep(attempt)
    raise AssertionError("the last attempt returns or raises")


def _own_login(client: Client) -> str | None:
    """None for a workflow's or an app's token, which may not ask who it is."""
    try:
        user = client.call("GET", "/user")
    except GitHubError as error:
        if error.status not in (403, 404):
            raise
        return None
    return user.get("login") if isinstance(user, dict) else None


def _run_of(comment: Any, login: str | None, key: str) -> tuple[int, int] | None:
    """The run that wrote the comment, if it is ours. Anyone can type the marker, so the author must match too."""
    author = str((comment.get("user") or {}).get("login"))
    marker = _MARKER.match(comment.get("body") or "")
    if marker and marker["key"] == key and (author == login if login else author.endswith("[bot]")):
        return int(marker["run"]), int(marker["attempt"])
    return None
