"""A tree's selected files of one kind."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Selection:
    kind: Literal["pytest", "scripts", "asv"]
    paths: list[str]
    ignored: list[str] = field(default_factory=list)  # what those folders hold of the other kinds
    timing_tests: list[str] = field(default_factory=list)  # functions and classes that may call a timing helper
    scripts: dict[str, list[str]] = field(default_factory=dict)  # by test, the file and its arguments
    asv_folders: list[str] = field(default_factory=list)
    asv_variables: dict[str, str] = field(default_factory=dict)  # that asv sets; its folders are relative to the tree
