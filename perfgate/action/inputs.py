"""What a step is given, and how it answers."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path

from perfgate.errors import PerfgateError
from perfgate.github.comment import DEFAULT_KEY, require_key
from perfgate.model.event import Event
from perfgate.model.files import read_text

MODES = ("all", "measure", "report", "request", "code")


class Inputs:
    def __init__(self, env: Mapping[str, str]) -> None:
        self.env = env
        self.event = Event.from_environment(env)
        self.home = Path(env["PERFGATE_HOME"])
        self.results = Path(self["results"]).absolute() if self["results"] else self.home / "results"
        self.mode = self["mode"] or "all"
        if self.mode not in MODES:
            raise PerfgateError(f"the action's `mode` must be {', '.join(MODES)}, not {self.mode!r}")
        self.key = require_key(self["key"] or DEFAULT_KEY)
        self.awaited_run = self.home / "run.json"
        if self.mode == "request" and self.awaited_run.exists():
            run = json.loads(read_text(self.awaited_run))
            self.mode, self.event = "report", Event("workflow_run", {"workflow_run": run})

    def __getitem__(self, name: str) -> str:
        return self.env.get(f"PERFGATE_INPUT_{name.upper().replace('-', '_')}", "").strip()

    @property
    def comment(self) -> str:
        value = self["comment"].lower() or "true"
        if value not in ("true", "false", "changes"):
            raise PerfgateError(f"the action's `comment` must be true, false or changes, not {value!r}")
        return value

    def number(self, name: str) -> int | None:
        if self[name] and not (self[name].isdecimal() and int(self[name])):
            raise PerfgateError(f"the action's `{name}` must be a whole number above zero, not {self[name]!r}")
        return int(self[name]) if self[name] else None

    def answer(self, **outputs: object) -> None:
        """No output holds text from a result, so none can span lines."""
        lines = (
            f"{name}={json.dumps(value) if isinstance(value, dict) else value}\n" for name, value in outputs.items()
        )
        self.append("GITHUB_OUTPUT", "".join(lines))

    def append(self, variable: str, text: str) -> None:
        if path := self.env.get(variable):
            with open(path, "a", encoding="utf-8", errors="replace") as file:
                file.write(text)
