"""What each helper's call took in the survey. The timed workers answer with that, and so all take one path."""

from __future__ import annotations

import ast
import json
from dataclasses import asdict, dataclass
from pathlib import Path


@dataclass(frozen=True)
class Answer:
    seconds: float
    dispensable: bool  # it is a peer's line, and the script can do without its call
    literal: str | None = None  # what the project's own helper returned, if that was plain data


class Answers:
    def __init__(self, file: str) -> None:
        self._file = Path(file)
        rows = map(json.loads, self._file.read_text().splitlines() if self._file.exists() else [])
        self._known = {case: Answer(**fields) for case, fields in rows}

    def get(self, case: str) -> Answer | None:
        return self._known.get(case)

    def keep(self, case: str, answer: Answer) -> None:
        self._known[case] = answer
        with self._file.open("a") as file:
            file.write(json.dumps([case, asdict(answer)]) + "\n")


def as_literal(value: object) -> str | None:
    text = repr(value)
    try:
        return text if type(ast.literal_eval(text)) is type(value) else None
    except (ValueError, SyntaxError):
        return None
