"""Which of a repository's files name dependencies, and what they say at a commit or in a snapshot."""

from __future__ import annotations

import configparser
import functools
import posixpath
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from perfgate.errors import PerfgateError
from perfgate.model.files import decode_text
from perfgate.project.dependencies.locks import read_lock, reader_of
from perfgate.project.dependencies.pins import Declared, Indexes, Pin
from perfgate.project.dependencies.requirements import read_packaging, read_requirements

PACKAGING = ("pyproject.toml", "setup.cfg", "setup.py")
_REQUIREMENTS = re.compile(r"(.*/)?(requirements/.*|[^/]*(requirements|constraints)[^/]*)\.(txt|in|lock)")
_FOR_TOOLS = re.compile(r"(^|[-_./])(docs?|rtd|sphinx|lint\w*|mypy|typing|style|release|examples?)[-_./]")
_OF_THE_WHOLE = re.compile(r"(\.?ci|\.github|requirements)(/.*)?")


@dataclass
class Dependencies:
    """Of one commit."""

    by_file: dict[str, Declared]
    unreadable: dict[str, str]  # each file with why

    def pins(self) -> dict[str, list[Pin]]:
        """By package."""
        found: dict[str, list[Pin]] = {}
        for pin in (pin for declared in self.by_file.values() for pin in declared.pins):
            found.setdefault(pin.name, []).append(pin)
        return found

    def indexes(self, files: Collection[str]) -> Indexes:
        """For the pins of these files: theirs, and those of the files that they include or are included by.

        With no files, those of the root's.
        """
        due = [file for file in self.by_file if file in files or (not files and "/" not in file)]
        due.sort(key=len)
        for file in due:
            linked = (other for other, own in self.by_file.items() if file in own.includes)
            due += sorted({*linked, *self.by_file[file].includes}.intersection(self.by_file).difference(due))
        return functools.reduce(Indexes.then, (self.by_file[file].indexes for file in due), Indexes())


def read_dependencies(
    names: Collection[str], read: Callable[[str], bytes], folders: Collection[str], platform: Mapping[str, str]
) -> Dependencies:
    """`names` are all of the repository's files. Beside the root's, those count that lie in or above `folders`."""
    found = Dependencies({}, {})
    due = sorted(name for name in names if names_dependencies(name) and _concerns(name, folders))
    for file in due:
        try:
            text, name = decode_text(read(file), file), posixpath.basename(file)
            if reader_of(name):
                found.by_file[file] = read_lock(file, text, platform)
            elif name in PACKAGING:
                found.by_file[file] = read_packaging(file, text, platform)
            else:
                found.by_file[file] = read_requirements(file, text, platform)
                due += [other for other in found.by_file[file].includes if other in names and other not in due]
        except (PerfgateError, ValueError, configparser.Error) as error:
            found.unreadable[file] = str(error).partition("\n")[0]
        except (LookupError, TypeError, AttributeError):
            found.unreadable[file] = "its layout is not one that the gate knows"
    return found


def names_dependencies(file: str) -> bool:
    name = posixpath.basename(file)
    return bool(reader_of(name) or name in PACKAGING or _REQUIREMENTS.fullmatch(file)) and not _FOR_TOOLS.search(file)


def _concerns(file: str, folders: Collection[str]) -> bool:
    folder = posixpath.dirname(file).removesuffix("/requirements")
    return not folder or bool(_OF_THE_WHOLE.fullmatch(folder)) or any(f"{f}/".startswith(f"{folder}/") for f in folders)
