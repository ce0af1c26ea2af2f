"""What an image of GPU code holds, in whichever form, without what only tells where it was built."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field

from perfgate.common.file_kinds import is_compiled_source

# nvcc makes a translation unit's private names unique with an id: a hash of its path, its file's name, and more.
_PREFIX = re.compile(r"__nv_static_(\d+)_(?=_[0-9a-f]{8}_)")
_MANGLED = re.compile(r"(\d+)(_GLOBAL__N_|_INTERNAL)_[0-9a-f]{8}_(\d+)_")
_DEMANGLED = re.compile(r"\b_INTERNAL_[0-9a-f]{8}_\d+_\w+")
_PLAIN = {"_GLOBAL__N_": "12_GLOBAL__N_1", "_INTERNAL": "9_INTERNAL"}
_PATH = re.compile(rb"/[ -~]*/([ -~]+)\0")


def plain_name(mangled: str) -> str:
    """The same wherever it was built. The name may be demangled too."""
    name = mangled
    while match := _PREFIX.search(name):
        name = name[: match.start()] + name[match.end() + int(match[1]) + 1 :]
    at = 0
    while match := _MANGLED.search(name, at):
        # The name before it may end in digits, which run into its length.
        least, at = match.end() - match.start(2) + int(match[3]), match.end()
        for start in reversed(range(*match.span(1))):
            if (length := int(name[start : match.end(1)])) >= least:
                name, at = name[:start] + _PLAIN[match[2]] + name[match.end(1) + length :], start
                break
    return _DEMANGLED.sub("_INTERNAL", name)


def plain_data(name: str, content: bytes) -> bytes:
    """An assertion's message has its file's path, of which only the last part is kept."""
    match = _PATH.fullmatch(content) if "$str" in name else None
    return match[1] if match and is_compiled_source(match[1].decode()) else content


def digest(*parts: object) -> str:
    hashed = hashlib.sha256()
    for part in parts:
        data = part if isinstance(part, bytes) else repr(part).encode()
        hashed.update(b"%d " % len(data))
        hashed.update(data)
    return hashed.hexdigest()


@dataclass
class Piece:
    parts: list[object] = field(default_factory=list)
    uses: list[Hashable] = field(default_factory=list)  # functions


@dataclass
class Unit:
    functions: dict[Hashable, Piece] = field(default_factory=dict)
    shared: Piece = field(default_factory=Piece)  # its data, which counts for every kernel
    kernels: dict[str, Hashable] = field(default_factory=dict)  # each one's function, by its name in the image

    def digests(self) -> dict[str, str]:
        own = {key: digest(*piece.parts) for key, piece in self.functions.items()}
        shared = digest(*self.shared.parts, *(own[key] for key in self._reached(self.shared.uses)))
        return {name: digest(shared, *map(own.get, self._reached([key]))) for name, key in self.kernels.items()}

    def _reached(self, roots: Iterable[Hashable]) -> Iterator[Hashable]:
        seen, waiting = set(), list(roots)
        while waiting:
            if (key := waiting.pop()) in self.functions and key not in seen:
                seen.add(key)
                waiting += self.functions[key].uses
                yield key
