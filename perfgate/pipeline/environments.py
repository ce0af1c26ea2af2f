"""Giving each side its own dependencies. docs/upgrades.md has the rules."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from perfgate.errors import PerfgateError
from perfgate.host.overlays import Overlay
from perfgate.host.trees import Tree
from perfgate.model import words
from perfgate.model.result import Upgrade
from perfgate.progress import Progress
from perfgate.project.caches import Caches
from perfgate.project.dependencies import usage
from perfgate.project.dependencies.files import Dependencies
from perfgate.project.dependencies.installed import Installed
from perfgate.project.dependencies.laying import Layer
from perfgate.project.dependencies.moves import Moves, find_moves, folders_of, may_move_pins
from perfgate.project.dependencies.pins import Pin, parse_pin
from perfgate.project.dependencies.pip_settings import pips_indexes
from perfgate.project.dependencies.store import Store
from perfgate.project.dependencies.uv import Request, Unavailable, Uv, local_path
from perfgate.project.git import Repository
from perfgate.sources.runtime import Runtime
from perfgate.sources.survey import Survey

_NO_MODULE = re.compile(r"No module named|ModuleNotFoundError")


class PackagesLaid(Exception):
    """The cases load a package whose pin has moved. The sides get it from now on, so survey them again."""


class Environments:
    def __init__(
        self, repository: Repository, runtime: Runtime, caches: Caches, working: Tree, progress: Progress
    ) -> None:
        """`working` is a snapshot of the working tree."""
        self._repository, self._runtime, self._caches, self._progress = repository, runtime, caches, progress
        self._working, self._moves = working, Moves((), runtime.platform)
        self._used: set[str] = set()  # of the packages that have moved
        self._declared: dict[Path, Dependencies] = {}  # by the folder that a tree was built in
        self._cleanup = contextlib.ExitStack()
        self._overlays: dict[str, Overlay] = {}  # by request

    @functools.cached_property
    def shared(self) -> Installed:
        return Installed(self._runtime.import_path)

    def close(self) -> None:
        self._cleanup.close()

    def follow_pins(self, commits: Sequence[str | None]) -> None:
        """Among these sides, before any is built. None stands for the working tree."""
        if may_move_pins(self._repository, commits := list(dict.fromkeys(commits))):
            self._moves = find_moves(self._repository, self._working, commits, self.shared, self._runtime.platform)
        if moved := self._moves.moved:
            # Nothing is seen of what a benchmark program imports.
            self._used = self._due(usage.Seen((), list, is_partial=True)) if self._working.config.commands else set()
            self._used |= moved & self._layer.store.loaded(self._repository.root)
            self._used |= usage.used_by_build(moved, self._working)
            self._used |= moved & self.shared.with_requirements(self._used)

    def take_for_used(self, modules: Sequence[str]) -> None:
        """For a command that runs no case."""
        self._used |= self._due(usage.Seen(modules, list)) if self.pending else set()

    @property
    def pending(self) -> set[str]:
        """The packages whose pins have moved, and that nothing is known to use."""
        return self._moves.moved - self._used

    @property
    def unreadable(self) -> dict[str, str]:
        return self._moves.unreadable

    def lay(self, tree: Tree) -> str | None:
        """Returns what went wrong, if anything. A wish that does not resolve is bad input."""
        overlay = self._packages_for(tree) if self._used or tree.wishes.requirements else Overlay()
        tree.overlay = replace(overlay, variables=tree.wishes.variables)
        tree.pin_files = frozenset(self._moves.followed)
        self._runtime.varied |= overlay.modules
        if tree.wishes.variables or (overlay.versions and overlay.versions.keys() & usage.of_pytest(self.shared)):
            self._runtime.shares_parents = False
        return overlay.failure

    def review(self, surveys: Sequence[Survey]) -> None:
        """Raises PackagesLaid."""
        if self.pending and (due := self._due(_seen_in(surveys))):
            self._used |= due
            self._layer.store.note_loaded(self._repository.root, due)
            earlier = [(survey.tree, survey.tree.overlay) for survey in surveys]
            if any(self.lay(tree) or tree.overlay != overlay for tree, overlay in earlier):
                raise PackagesLaid

    def may_matter(self, seen: usage.Seen) -> bool:
        """Whether the sides may differ in a package, for cases that have been seen to load this."""
        return bool(
            self._used or self._moves.one_sided - self.shared.versions.keys() or (self.pending and self._due(seen))
        )

    def differences(self, before: Tree, after: Tree) -> list[Upgrade]:
        old, new = before.overlay, after.overlay
        names = sorted({name for name, _ in old.requirements.items() ^ new.requirements.items()})
        packages = [Upgrade(name, self._release(name, old), self._release(name, new)) for name in names]
        variables = [Upgrade(name, "", value, is_variable=True) for name, value in new.variables.items()]
        return [*(one for one in packages if one.before != one.after or one.name in new.requirements), *variables]

    def installed_for(self, tree: Tree) -> Installed:
        return Installed([*tree.overlay.folders, *self._runtime.import_path])

    def requirement_for(self, name: str, tree: Tree) -> str | None:
        """What gives another tree the release that this one has, if it has one."""
        if line := tree.overlay.requirements.get(name):
            path = local_path(address, tree.root) if (address := line.partition(" @ ")[2]) else None
            return f"{name} @ {path}" if path else line
        return f"{name}=={self.shared.versions[name]}" if name in self.shared.versions else None

    def releases_between(self, name: str, first: str, last: str) -> list[str]:
        request = self._request(self._working, [Pin(name)], [], [])
        try:
            return self._layer.uv.releases(request, first, last, self._layer.store.for_resolving())
        except Unavailable as error:
            raise PerfgateError(f"cannot list the releases of {name}:\n{error}") from None

    def _due(self, seen: usage.Seen) -> set[str]:
        """With what they require, most of which would be loaded or replaced next."""
        used = usage.used_by_cases(self.pending, self._moves.one_sided, seen, self.shared)
        return used | (self.shared.with_requirements(used) & self.pending)

    def _release(self, name: str, overlay: Overlay) -> str:
        commit = re.search(r"@([0-9a-f]{7})[0-9a-f]*(#.*)?$", overlay.requirements.get(name, ""))
        version = overlay.versions.get(name) or self.shared.versions.get(name, "")
        return f"{version} at {commit[1]}" if commit else version

    def _packages_for(self, tree: Tree) -> Overlay:
        asked = list(filter(None, (parse_pin(line, self._runtime.platform) for line in tree.wishes.requirements)))
        pins = self._moves.pins_of(self._dependencies_of(tree)) if self._used else {}
        pinned = [pins[name] for name in sorted(self._used & pins.keys() - {pin.name for pin in asked})]
        newest = [pin.name for pin in asked if not pin.is_exact]
        if not newest and all(map(self.shared.satisfies, [*asked, *pinned])):
            return Overlay()
        wanted = [*asked, *(pin for pin in pinned if not self.shared.satisfies(pin))]
        lines = {str(pin) for pin in wanted if not self.shared.satisfies(pin)}
        if (
            asked
            and not newest
            and (same := [o for o in self._overlays.values() if {*o.requirements.values()} == lines])
        ):
            return same[0]
        request = self._request(tree, wanted, newest, [] if asked else self._constraints(pins.values(), wanted))
        if (key := repr(replace(request, root=Path()))) not in self._overlays:
            self._overlays[key] = self._install(request, tree.side, is_wish=bool(asked))
        return self._overlays[key]

    def _install(self, request: Request, side: str, is_wish: bool) -> Overlay:
        named = words.listed(list(map(str, request.pins)))
        self._progress.stage(f"Getting {named} for the {side} side")
        self._cleanup.callback(self._layer.store.close)
        try:
            return self._layer.overlay(request)
        except Unavailable as error:
            if is_wish and error.is_unresolved:
                raise PerfgateError(f"cannot install {named}:\n{error}") from None
            remedy = "" if is_wish else " With `environment: false`, both sides use the packages that are installed."
            return Overlay(failure=f"cannot have its packages: {named}.{remedy}\n{error}")

    def _constraints(self, pins: Iterable[Pin], wanted: Sequence[Pin]) -> list[Pin]:
        """For what the wanted packages require. Where the shared environment has strayed from a pin, it stays so."""
        files = {pin.place[0] for pin in wanted}
        return [
            pin
            for pin in pins
            if (pin.place[0] in files or "constraint" in pin.place[0]) and pin.versions and pin not in wanted
            if pin.name in self._moves.moved or pin.name not in self.shared.versions or self.shared.satisfies(pin)
        ]

    def _request(self, tree: Tree, pins: list[Pin], newest: list[str], constraints: list[Pin]) -> Request:
        indexes = self._dependencies_of(tree).indexes([pin.place[0] for pin in pins if pin.place[0]])
        if tree.wishes.requirements:
            indexes = self._dependencies_of(self._working).indexes(()).then(indexes)
        indexes = indexes.then(pips_indexes(self._layer.uv.env, self._runtime.prefix))
        return Request(pins, newest, constraints, indexes, tree.built_in / "code")

    def _dependencies_of(self, tree: Tree) -> Dependencies:
        """A mix has those of the tree whose code it holds, which was asked first."""
        if tree.built_in not in self._declared:
            self._moves.folders = self._moves.folders or folders_of(self._working)
            self._declared[tree.built_in] = self._moves.of_tree(tree)
        return self._declared[tree.built_in]

    @functools.cached_property
    def _layer(self) -> Layer:
        runtime = self._runtime
        (own := runtime.scratch.fresh("packages")).mkdir()
        env = {name: value for name, value in runtime.shared_environment().items() if name != "PYTHONPATH"}
        uv = Uv(runtime.python, env, self.shared, runtime.scratch, self._working.config.build_timeout)
        settings = sorted(
            (name, value) for name, value in env.items() if re.match(r"UV_(?!.*(PASSWORD|USERNAME))", name)
        )
        facts = [str(self._repository.root), runtime.python, runtime.distributions, settings]
        return Layer(uv, Store(self._caches.packages() or own), Store(own), facts)


def _seen_in(surveys: Sequence[Survey]) -> usage.Seen:
    failed = (found for survey in surveys for found in [*survey.cases.values(), *survey.cut_short.values()])
    errors = [found.message for found in failed if found.outcome == "error"]
    errors += (message for survey in surveys for message in [survey.failure or "", *survey.broken_modules.values()])
    files = [Path(file) for survey in surveys for file in survey.own_files if file.endswith(".py")]
    return usage.Seen(
        modules=set().union(*(survey.trace.packages for survey in surveys)),
        sources=lambda: (file.read_bytes() for file in files if file.is_file()),
        sought=set().union(*(survey.sought for survey in surveys)),
        lacks_a_module=any(map(_NO_MODULE.search, errors)),
        is_partial=any(survey.trace.unseen or survey.collection_failed for survey in surveys),
    )
