"""What a survey has seen its tests run. Files are given by their full paths, and functions by their first lines."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

Places = set[tuple[str, int]]
ALL_TESTS = ""  # stands for what runs once and serves every test: imports, and fixtures of a wider scope


@dataclass
class Trace:
    called: dict[str, Places] = field(default_factory=dict)  # by test
    beneath: dict[tuple[str, int], Places] = field(default_factory=dict)  # by function, those that ran inside it
    inspected: Places = field(default_factory=set)  # functions that a compiler may have read
    unseen: set[str] = field(default_factory=set)  # tests that may have run more, as in another process
    lost: set[str] = field(default_factory=set)  # tests whose worker ended before it had told all
    read: set[str] = field(default_factory=set)
    modules: dict[str, str] = field(default_factory=dict)  # the project's, by name
    packages: set[str] = field(default_factory=set)  # the top-level modules that came from elsewhere than the tree

    def has(self, test: str, mark: str) -> bool:
        """Whether the test has that mark of `wire.traps`."""
        return (mark, 0) in self.called.get(test, ())


@dataclass(frozen=True)
class Rebuilt:
    """The before side's libraries and programs that the change alters, each named as `code/…` or `site/…`."""

    after: Path | None = None  # the build that they differ from
    # Where the edited functions of each begin; None if it differs in more than functions, or that cannot be told.
    edits: Mapping[str, Sequence[int] | None] = field(default_factory=dict)
    agent: str = ""  # that sets a trap at each of those
    kernels: frozenset[str] = frozenset()  # in CUDA C++, that are edited in them

    @property
    def followed(self) -> set[str]:
        return {name for name, edited in self.edits.items() if edited is not None and (self.agent or not edited)}
