"""What `perfgate bisect` searches: a range of commits, or the releases of a package."""

from __future__ import annotations

import contextlib
import re
from dataclasses import dataclass
from typing import Protocol

from packaging.version import InvalidVersion, Version

from perfgate.errors import PerfgateError
from perfgate.host.overlays import Wishes
from perfgate.host.trees import Tree
from perfgate.pipeline.commit_builder import Unbuilt, discard
from perfgate.pipeline.context import RunContext
from perfgate.project.dependencies.pins import normalised
from perfgate.project.git import Repository

_RELEASE = re.compile(r"\s*([\w.-]+)\s*==\s*(\S+)\s*")


class Route(Protocol):
    @property
    def context(self) -> RunContext: ...

    def built(self, step: str, side: str, /) -> Tree:
        """Give it to `discard` after use. Raises Unbuilt."""


@dataclass
class Releases:
    """The working tree, under one release after another. A step is a requirement."""

    context: RunContext

    def built(self, step: str, side: str) -> Tree:
        tree = self.context.snapshot(None, side)
        tree.wishes = Wishes((step,))
        try:
            failure = self.context.build(tree)
        except PerfgateError as error:
            failure = f"cannot be had: {error}"
        if failure:
            discard(tree)
            raise Unbuilt(failure)
        return tree


def as_releases(good: str, bad: str) -> tuple[str, str, str] | None:
    """The package and its two versions, if the ends are given as `name==version`. The second may leave out its name."""
    if "==" not in good + bad:
        return None
    first = _RELEASE.fullmatch(good)
    last = _RELEASE.fullmatch(bad if "==" in bad or not first else f"{first[1]}=={bad}")
    if first and last and normalised(first[1]) == normalised(last[1]):
        with contextlib.suppress(InvalidVersion):
            if Version(first[2]) != Version(last[2]):
                return normalised(first[1]), first[2], last[2]
    raise PerfgateError(f"{good} and {bad} are not two releases of one package, as numpy==2.0.0 numpy==2.2.1 are")


def releases_after(context: RunContext, name: str, good: str, bad: str) -> list[str]:
    """As requirements, from the good one's neighbour to the bad one, which may be the older."""
    context.progress.stage(f"Listing the releases of {name}")
    between = context.environments.releases_between(name, *sorted([good, bad], key=Version))
    return [f"{name}=={version}" for version in [*between[:: 1 if Version(good) < Version(bad) else -1], bad]]


def commits_after(repository: Repository, good: str, bad: str) -> list[tuple[str, str]]:
    """Along the first parents, each with its subject."""
    first, last = repository.commit(good), repository.commit(bad)
    if first == last or not repository.is_ancestor(first, of=last):
        is_reversed = repository.is_ancestor(last, of=first)
        hint = "give the older commit first" if is_reversed else "GOOD must be an ancestor of BAD"
        raise PerfgateError(f"there are no commits from {good} to {bad}; {hint}")
    rows = repository.text("log", "--first-parent", "--reverse", "--format=%H %s", f"{first}..{last}", "--").split("\n")
    return [row.partition(" ")[::2] for row in rows]
