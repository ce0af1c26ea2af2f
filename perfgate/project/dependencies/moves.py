"""Which pins differ among the commits that a run compares."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from perfgate.host.trees import Tree
from perfgate.project.configuration import benchmark_paths
from perfgate.project.dependencies.files import PACKAGING, Dependencies, read_dependencies
from perfgate.project.dependencies.installed import Installed
from perfgate.project.dependencies.pins import Pin, Place, first_of, rank_places
from perfgate.project.git import Repository

_MAY_HOLD_PINS = re.compile(r".*\.(txt|in|lock|toml)|(.*/)?setup\.(py|cfg)")
_ORDINARY_FILE = re.compile(r"100\d+ \w+ \w+\t(.*)", re.DOTALL)
_SUBMODULE = re.compile(r"160000 \w+ \w+\t(.*)", re.DOTALL)


@dataclass
class Moves:
    """`moved` are the packages that some side pins otherwise than another, and than the shared environment has them."""

    folders: Sequence[str]  # of the benchmarks and the project's packages
    platform: Mapping[str, str]
    submodules: tuple[str, ...] = ()
    moved: set[str] = field(default_factory=set)
    one_sided: set[str] = field(default_factory=set)  # of those, the ones that some side does not name at all
    places: dict[str, list[Place]] = field(default_factory=dict)  # by package, the best first
    followed: set[str] = field(default_factory=set)  # the files that can differ in nothing but pins
    unreadable: dict[str, str] = field(default_factory=dict)

    def of_tree(self, tree: Tree) -> Dependencies:
        files = (name for name in tree.files if not name.startswith(self.submodules))
        names = {name for name in files if not os.path.islink(f"{tree.root}/{name}")}
        return read_dependencies(names, lambda name: (tree.root / name).read_bytes(), self.folders, self.platform)

    def pins_of(self, side: Dependencies) -> dict[str, Pin]:
        """One for each package."""
        return {name: pin for name, pins in side.pins().items() if (pin := first_of(pins, self.places.get(name, ())))}


def may_hold_pins(file: str) -> bool:
    return bool(_MAY_HOLD_PINS.fullmatch(file))


def may_move_pins(repository: Repository, commits: Sequence[str | None]) -> bool:
    """By the names of the files that differ, which spares most checks the reading. The arguments are as below."""
    first, *others = sorted(commits, key=lambda commit: commit is None)
    if not (first and others):
        return False
    changed = repository.names("ls-files", "--others", "--exclude-standard") if None in others else []
    for other in others:  # `git diff` would write to the user's index
        command = ["diff-tree", "-r", first, other] if other else ["diff-index", first]
        changed += repository.names(command[0], "--name-only", *command[1:], "--")
    return any(map(may_hold_pins, changed))


def folders_of(tree: Tree) -> list[str]:
    packages = (os.path.relpath(parent, tree.root) for parents in tree.packages().values() for parent in parents)
    return [*benchmark_paths(tree), *packages]


def find_moves(
    repository: Repository, working: Tree, commits: Sequence[str | None], shared: Installed, platform: Mapping[str, str]
) -> Moves:
    """None among the commits stands for the working tree, of which `working` is a snapshot."""
    moves = Moves(folders_of(working), platform)
    sides = [_at(repository, commit, moves) for commit in commits if commit]
    sides += [moves.of_tree(working)] * (None in commits)
    by_package = [side.pins() for side in sides]
    for name in set().union(*by_package):
        moves.places[name] = rank_places([pins.get(name, []) for pins in by_package], shared.satisfies)
    for side in sides:
        moves.unreadable |= side.unreadable
    chosen = list(map(moves.pins_of, sides))
    for name in moves.places:
        pins = {side.get(name) for side in chosen}
        is_known = not any(pin.place[0] in moves.unreadable for side in by_package for pin in side.get(name, ()))
        if is_known and len(pins) > 1 and not all(map(shared.satisfies, filter(None, pins))):
            moves.moved.add(name)
            moves.one_sided.update([name] * (None in pins))
    moves.followed = _followed(sides) - moves.unreadable.keys()
    return moves


def _at(repository: Repository, commit: str, moves: Moves) -> Dependencies:
    rows = repository.names("ls-tree", "-r", commit)
    moves.submodules += tuple(f"{match[1]}/" for match in map(_SUBMODULE.fullmatch, rows) if match)
    names = {match[1] for match in map(_ORDINARY_FILE.fullmatch, rows) if match}

    def read(name: str) -> bytes:
        return repository.run("cat-file", "blob", f"{commit}:{name}")

    return read_dependencies(names, read, moves.folders, moves.platform)


def _followed(sides: Sequence[Dependencies]) -> set[str]:
    files = {file for side in sides for file in side.by_file if os.path.basename(file) not in PACKAGING}
    return {
        file
        for file in files
        if len({frozenset(side.by_file[file].rest if file in side.by_file else ()) for side in sides}) == 1
    }
