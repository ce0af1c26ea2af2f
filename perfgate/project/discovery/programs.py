"""Benchmark programs that were found, with how to build and run them."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from perfgate.model.config import Command

NOT_ITS_OWN = re.compile(r"(^|/)(third[_-]?party|3rdparty|vendor|extern(al)?|_?deps)/")
_SAMPLES = re.compile(r"(^|/)(tests?|test[_-]?(data|crates)|fixtures|examples?|templates?)/")


@dataclass
class Programs:
    commands: list[Command] = field(default_factory=list)
    build: list[str] = field(default_factory=list)  # lines of bash
    problems: list[str] = field(default_factory=list)  # what only the user can settle
    system_packages: list[str] = field(default_factory=list)  # Ubuntu's, that the build looks for


def is_foreign(folder: str) -> bool:
    """Whether a package there is someone else's or a mere sample, unless the project's build lists it."""
    return bool(NOT_ITS_OWN.search(f"{folder}/") or _SAMPLES.search(f"{folder}/"))
