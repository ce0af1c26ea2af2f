"""What a survey has seen its tests run. Files are given by their full paths, and functions by their first lines."""

from __future__ import annotations

from dataclasses import dataclass, field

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
    packages: set[str] = field(default_factory=set)  # all that were imported
