"""The workflow run that this process is part of, from the `GITHUB_*` variables."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from perfgate.errors import PerfgateError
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

    @property
    def queued_pull_request(self) -> int | None:
        """The one that a merge queue's run tests, which only the branch's name tells."""
        ref = str(self.field("merge_group", "head_ref") or self.ref)
        match = re.search(r"gh-readonly-queue/.*/pr-(\d+)-[0-9a-f]+$", ref) if self.name == "merge_group" else None
        return int(match[1]) if match else None

    @property
    def may_run_a_forks_code(self) -> bool:
        """Also when the event does not say whose code it is."""
        if self.name not in _PRIVILEGED and not self.name.startswith("pull_request"):
            return False
        head = self.field("pull_request", "head", "repo", "full_name") or self.field(
            "workflow_run", "head_repository", "full_name"
        )
        return head is None or bool(head != self.field("repository", "full_name"))

    def require_trusted_code(self) -> None:
        if self.name in _PRIVILEGED and self.may_run_a_forks_code:
            raise PerfgateError(
                f"a {self.name} run holds a write token, so perfgate will not run code that may be a fork's; "
                "trigger this workflow on pull_request, and for a comment use `mode: request`"
            )


def attempt_of(env: Mapping[str, str]) -> int:
    """Zero outside a workflow."""
    attempt = env.get("GITHUB_RUN_ATTEMPT", "")
    return int(attempt) if attempt.isdecimal() else 0
