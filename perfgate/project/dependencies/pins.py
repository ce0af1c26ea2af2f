"""What a project's files ask of one package, and which of several such demands a side follows."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from urllib.parse import unquote

from packaging.markers import Marker, UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

_WHEEL = re.compile(r"(?:^|/)(\w[\w.]*)-\d[^/]*\.whl(?:[#?].*)?$")
_EGG = re.compile(r"[#&]egg=([\w.-]+)")
_OF_A_COMMIT = re.compile(r"@[0-9a-f]{40}(#.*)?$")

Place = tuple[str, str]  # a file, and a part of it


@dataclass(frozen=True)
class Pin:
    name: str  # normalised
    versions: str = ""  # as `==1.2` or `>=1,<2`
    url: str = ""  # or a path, relative to the root of the repository
    extras: tuple[str, ...] = field(default=(), compare=False)
    hashes: tuple[str, ...] = field(default=(), compare=False)
    place: Place = field(default=("", ""), compare=False)
    is_locked: bool = field(default=False, compare=False)

    def __str__(self) -> str:
        extras = f"[{','.join(self.extras)}]" if self.extras else ""
        return f"{self.name}{extras} @ {self.url}" if self.url else f"{self.name}{extras}{self.versions}"

    @property
    def is_exact(self) -> bool:
        return bool(self.url or re.fullmatch(r"===?[^,*]+", self.versions))

    @property
    def may_move(self) -> bool:
        """Whether its address can give other code tomorrow under the same version, as a branch or a folder can."""
        return bool(self.url) and not (self.url.startswith(("http:", "https:")) or _OF_A_COMMIT.search(self.url))

    def admits(self, version: str) -> bool:
        return SpecifierSet(self.versions).contains(version, prereleases=True)


@dataclass
class Indexes:
    """Where packages come from. Each is a URL or a path."""

    default: str = ""
    others: list[str] = field(default_factory=list)
    links: list[str] = field(default_factory=list)  # folders or pages of wheels
    files: dict[str, list[str]] = field(default_factory=dict)  # by package, where a lock names no index
    flags: list[str] = field(default_factory=list)  # of uv's, as `--no-index`
    are_equal: bool = False  # as for pip, the best release wins wherever it is; otherwise the first index that has one

    def then(self, later: Indexes) -> Indexes:
        return Indexes(
            self.default or later.default,
            list(dict.fromkeys([*self.others, *later.others])),
            list(dict.fromkeys([*self.links, *later.links])),
            later.files | self.files,
            list(dict.fromkeys([*self.flags, *later.flags])),
            (self.are_equal or not self.others) and (later.are_equal or not later.others),
        )


@dataclass
class Declared:
    """By one file."""

    pins: list[Pin] = field(default_factory=list)
    indexes: Indexes = field(default_factory=Indexes)
    includes: list[str] = field(default_factory=list)  # other files
    rest: list[str] = field(default_factory=list)  # whatever else in it may decide what is installed


def normalised(name: str) -> str:
    return canonicalize_name(name)


def parse_pin(text: str, platform: Mapping[str, str]) -> Pin | None:
    """A requirement as pip takes it; None if it is for another platform. Raises ValueError if it names no package."""
    text = text.strip()
    if not re.match(r"[\w.-]+\s*(\[.*?\])?\s*@", text) and (named := _EGG.search(text) or _WHEEL.search(unquote(text))):
        text = f"{named[1]} @ {text}"
    head, at, address = text.partition("@")
    is_a_path = bool(at) and not re.match(r"\s*[\w+]+:", address)
    try:
        found = Requirement(f"{head}@ file:{address.strip()}" if is_a_path else text)
    except InvalidRequirement as error:
        raise ValueError(str(error).splitlines()[0]) from None
    if found.marker and not applies(str(found.marker), platform):
        return None
    url = (found.url or "").removeprefix("file:" * is_a_path)
    return Pin(normalised(found.name), str(found.specifier), url, tuple(sorted(found.extras)))


def applies(marker: str, platform: Mapping[str, str]) -> bool:
    """With any extra or group that it names."""
    named = frozenset(re.findall(r"""["']([\w.-]+)["']""", marker))
    with contextlib.suppress(UndefinedComparison, UndefinedEnvironmentName):
        facts: dict[str, str | frozenset[str]] = {**platform, "extras": named, "dependency_groups": named}
        return any(Marker(marker).evaluate({**facts, "extra": extra}) for extra in ("", *named))
    return True


def rank_places(sides: Sequence[Sequence[Pin]], is_installed: Callable[[Pin], bool]) -> list[Place]:
    """`sides` have the pins of one package. First comes the place that the shared environment was installed from."""
    by_place: dict[Place, list[Pin]] = {}
    for pin in (pin for pins in sides for pin in pins):
        by_place.setdefault(pin.place, []).append(pin)

    def merit(place: Place) -> tuple[bool, bool, bool, bool, int]:
        pins = by_place[place]
        exact = [pin for pin in pins if pin.is_exact]
        has_moved = len(set(pins)) > 1 or len(pins) < len(sides)
        return any(map(is_installed, exact)), bool(exact), has_moved, pins[0].is_locked, -place[0].count("/")

    return sorted(by_place, key=merit, reverse=True)


def first_of(pins: Sequence[Pin], places: Sequence[Place]) -> Pin | None:
    return min(pins, key=lambda pin: [*places, pin.place].index(pin.place), default=None)
