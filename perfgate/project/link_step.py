"""gcc's step that links, with a note of how to do so again. It runs as a script, and imports only the standard library.

Its arguments are the scratch folder, the folder for the notes, and then the linker's command. Builds delete their
objects, so each input from the scratch folder gets a hard link in a mirror of that folder.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator
from typing import NamedTuple

NOTE, MIRROR, OUTPUT = "link.json", "files", "output"
WRITTEN = "{written}"  # in a command, a folder for all that it writes

_VARIABLES = re.compile(r"COLLECT_\w+|(COMPILER_|LIBRARY_|LD_LIBRARY_|LD_RUN_)?PATH|GCC_EXEC_PREFIX")
_PATH_IN_A_WORD = re.compile(r"(-L|-T|-.*=|)(.*)", re.DOTALL)
_THIN_ARCHIVE = b"!<thin>\n"  # which only names its members


class Link(NamedTuple):
    command: list[str]
    folder: str
    variables: dict[str, str]


class _Keeper:
    def __init__(self, scratch: str, entry: str, command: list[str]) -> None:
        """Make it before the link."""
        self._scratch, self._entry = os.path.join(scratch, ""), entry
        self._words = [command[0], *_expanded(command[1:])]
        self._stamps = list(map(_stamp, self._words))

    def keep(self) -> None:
        words, at = self._words, len(self._words) - self._words[::-1].index("-o")
        os.makedirs(folder := self._mirrored(os.getcwd()), exist_ok=True)
        os.link(words[at], os.path.join(self._entry, OUTPUT))
        command = [self._for_later(number, words[at]) for number in range(len(words))]
        command[at] = f"{WRITTEN}/{OUTPUT}"
        variables = {name: value for name, value in os.environ.items() if _VARIABLES.fullmatch(name)}
        with open(os.path.join(self._entry, NOTE), "w") as note:
            json.dump(Link(command, folder, variables), note)

    def _for_later(self, number: int, output: str) -> str:
        word = self._words[number]
        option, path = _split(word)
        if os.path.realpath(path) == os.path.realpath(output):  # as the name that a library gives itself
            return word
        if _stamp(word) != self._stamps[number]:
            return f"{option}{WRITTEN}/{number}"
        if not os.path.abspath(path).startswith(self._scratch):
            return word if os.path.isabs(path) else option + os.path.realpath(path)
        if "-L" in (option, self._words[number - 1]):
            for library in self._libraries_in(path):
                self._keep_file(library)
        elif not os.path.isfile(path) or (os.path.isabs(path) and path.endswith(".so")):
            return word  # the result may hold a shared library's path
        else:
            self._keep_file(path)
        return option + self._mirrored(path) if os.path.isabs(path) else word

    def _libraries_in(self, folder: str) -> Iterator[str]:
        names = (word[2:] for word in self._words if word.startswith("-l"))
        files = (file for name in names for file in (f"lib{name}.a", f"lib{name}.so", name.removeprefix(":")))
        return filter(os.path.isfile, (os.path.join(folder, file) for file in files))

    def _keep_file(self, path: str) -> None:
        os.makedirs(os.path.dirname(kept := self._mirrored(path)), exist_ok=True)
        if not os.path.exists(kept):
            os.link(os.path.realpath(path), kept)
        with open(path, "rb") as file:
            is_thin = file.read(len(_THIN_ARCHIVE)) == _THIN_ARCHIVE
        for member in subprocess.check_output(["ar", "t", path], text=True).splitlines() if is_thin else ():
            self._keep_file(member)

    def _mirrored(self, path: str) -> str:
        if not (path := os.path.abspath(path)).startswith(self._scratch):
            raise ValueError(f"{path} is outside the scratch folder")
        return os.path.join(self._entry, MIRROR, path.removeprefix(self._scratch))


def _expanded(words: list[str]) -> Iterator[str]:
    for word in words:
        if word.startswith("@") and os.path.isfile(word[1:]):
            with open(word[1:]) as file:
                yield from _expanded(shlex.split(file.read()))
        else:
            yield word


def _split(word: str) -> tuple[str, str]:
    """An option, if any, and what may be a path."""
    found = _PATH_IN_A_WORD.fullmatch(word)
    assert found
    return found[1], found[2]


def _stamp(word: str) -> tuple[int, int] | None:
    """It changes when the file that the word names is written."""
    path = _split(word)[1]
    return (os.stat(path).st_mtime_ns, os.stat(path).st_size) if os.path.isfile(path) else None


def link_and_note(scratch: str, notes: str, command: list[str]) -> int:
    """Returns the linker's status. Nothing that goes wrong with the note fails the build."""
    keeper = None
    with contextlib.suppress(OSError, ValueError):
        keeper = _Keeper(scratch, os.path.join(notes, os.urandom(8).hex()), command)
    status = subprocess.call(command, close_fds=False)  # with make's descriptors, which a link with LTO uses
    with contextlib.suppress(OSError, ValueError, IndexError, subprocess.CalledProcessError):
        if keeper and status == 0:
            keeper.keep()
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(link_and_note(sys.argv[1], sys.argv[2], sys.argv[3:]))
