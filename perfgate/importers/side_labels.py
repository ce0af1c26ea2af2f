"""Which side a pasted label names: `# <- main`, `Before:`, `With this PR`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Literal

Side = Literal["before", "after"]

_BEFORE = {"before", "without", "main", "master", "trunk", "upstream", "base", "baseline", "old", "original"}
_AFTER = {"after", "pr", "this", "new", "branch", "patch", "patched", "change", "changes", "fix"}
_FILLERS = {"on", "with", "the", "my", "in", "code", "version", "commit"}


def side_of(label: str, given: Sequence[str] = ()) -> Side | None:
    """`given` holds the user's labels for the two sides. A line with any other word in it is prose or code."""
    if given:
        sides: dict[str, Side] = {_plain(given[0]): "before", _plain(given[1]): "after"}
        return sides.get(_plain(label))
    words = set(_plain(re.sub(r"(?<=\s)\([^()]*\)", "", label)).split()) - _FILLERS
    if not words or not words <= _BEFORE | _AFTER:
        return None
    return "before" if words & _BEFORE else "after"  # `before this PR`, `main branch`


def _plain(label: str) -> str:
    return " ".join(label.lower().strip(" \t#<>-=*:`|()[]").split())
