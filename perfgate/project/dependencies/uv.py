"""Running uv, for the benchmarks' Python and never on it."""

from __future__ import annotations

import contextlib
import html
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.version import InvalidVersion, Version

from perfgate.host import process
from perfgate.host.scratch import Scratch
from perfgate.project.dependencies.installed import Installed
from perfgate.project.dependencies.pins import Indexes, Pin

_STAND_IN = "stands-in"
_UNRESOLVED = 1  # uv's exit status; it has another for what it cannot reach or read
_CHATTER = re.compile(r"(Using|Resolved|Downloading|Downloaded|Building|Built|Updating|Updated|Prepared) ")


class Unavailable(Exception):
    """The message is uv's own."""

    def __init__(self, message: str, is_unresolved: bool = False) -> None:
        super().__init__(message)
        self.is_unresolved = is_unresolved


@dataclass(frozen=True)
class Request:
    pins: Sequence[Pin]
    newest: Sequence[str]  # the packages for which what is installed does not do, if there is a newer that fits
    constraints: Sequence[Pin]
    indexes: Indexes
    root: Path  # of the tree: paths are relative to it, and uv reads its settings there


@dataclass(frozen=True)
class Uv:
    python: str
    env: Mapping[str, str]
    shared: Installed
    scratch: Scratch
    timeout: float

    def plan(self, request: Request, cache: Path) -> str:
        """A text that differs whenever `install` would take other releases."""
        target = self.scratch.fresh("uv")
        self._add_stand_ins(target)
        return self._run(
            ["install", *self._to_install(request, target), "--dry-run", "--output-format=json"], request, cache
        )

    def install(self, request: Request, target: Path, cache: Path) -> None:
        """Only what the shared environment lacks, or has in a version that does not do."""
        self._add_stand_ins(target)
        self._run(["install", *self._to_install(request, target), "--compile-bytecode"], request, cache)
        for mark in target.glob(f"*.dist-info/{_STAND_IN}"):
            shutil.rmtree(mark.parent)

    def releases(self, request: Request, first: str, last: str, cache: Path) -> list[str]:
        """Of the request's one package: those after `first` and before `last` that have a wheel for this Python."""
        name, found = request.pins[0].name, [first]
        options = ["--no-deps", "--resolution=lowest", "--only-binary=:all:", "--no-header", "--no-annotate"]
        while True:
            step = replace(request, pins=[Pin(name, f">{found[-1]},<={last}")])
            try:
                text = self._run(["compile", *options, str(self._requirements(step))], step, cache)
            except Unavailable as error:
                if error.is_unresolved:
                    return found[1:]
                raise
            release = text.rpartition("==")[2].strip()
            if Pin(name, f"=={last}").admits(release):
                return found[1:]
            found.append(release)

    def _add_stand_ins(self, target: Path) -> None:
        """uv takes what it finds in its target for installed. With no requirements, it checks none of theirs."""
        target.mkdir(parents=True)
        for name, version in self.shared.versions.items():
            with contextlib.suppress(InvalidVersion):
                folder = target / f"{name.replace('-', '_')}-{Version(version)}.dist-info"
                folder.mkdir()
                (folder / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
                (folder / "RECORD").write_text(
                    "".join(f"{folder.name}/{f},,\n" for f in ("METADATA", "RECORD", _STAND_IN))
                )
                (folder / _STAND_IN).touch()

    def _to_install(self, request: Request, target: Path) -> list[str]:
        lines = [str(replace(pin, extras=())) for pin in request.constraints]
        constraints = ["-c", str(self._write(lines))] if lines else []
        newest = [f"--upgrade-package={name}" for name in request.newest]
        return [f"--target={target}", "-r", str(self._requirements(request)), *constraints, *newest]

    def _requirements(self, request: Request) -> Path:
        """The indexes go in the file too, since others can read a command line, and a URL may hold a password."""
        indexes, root = request.indexes, request.root
        lines = [f"--index-url {url}" for url in _present([indexes.default], root)]
        lines += (f"--extra-index-url {url}" for url in _present(indexes.others, root))
        lines += (f"--find-links {url}" for url in _present(indexes.links, root))
        if files := [_as_url(file, root) for urls in indexes.files.values() for file in urls]:
            page = self._write([f'<a href="{html.escape(url)}">.</a>' for url in files], ".html")
            lines.append(f"--find-links {page.as_uri()}")
        for pin in request.pins:
            located = replace(pin, url=_as_url(pin.url, root)) if pin.url else pin
            lines.append(" ".join([str(located), *(f"--hash={digest}" for digest in pin.hashes)]))
        return self._write(lines)

    def _write(self, lines: Sequence[str], suffix: str = ".txt") -> Path:
        file = self.scratch.fresh("uv").with_suffix(suffix)
        file.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        return file

    def _run(self, arguments: Sequence[str], request: Request, cache: Path) -> str:
        """Returns its standard output."""
        from uv import find_uv_bin

        try:
            program = find_uv_bin()
        except FileNotFoundError:
            raise Unavailable("uv's program is missing from perfgate's environment; install perfgate again") from None
        options = [f"--python={self.python}", f"--cache-dir={cache}", "--no-python-downloads", "--no-progress"]
        options += ["--color=never", *request.indexes.flags]
        # uv would look no further than the first index that knows a package, and torch's has old releases of many.
        match = "best" if request.indexes.are_equal else "first"
        strategy = {"UV_INDEX_STRATEGY": f"unsafe-{match}-match"} if request.indexes.others else {}
        output = self.scratch.fresh("uv")
        command = ["sh", "-c", 'exec "$@" > "$0"', str(output), program, "pip", *arguments, *options]
        with contextlib.closing(process.Log(self.scratch.fresh("logs"))) as log:
            status = process.run(command, request.root, {**strategy, **self.env, "UV_NO_WRAP": "1"}, log, self.timeout)
            lines = [line for line in log.text().splitlines() if line.strip() and not _CHATTER.match(line.strip())]
        if status is None:
            raise Unavailable(f"uv ran past `build_timeout` ({self.timeout:g} s)")
        if status:
            raise Unavailable(self.scratch.readable("\n".join(lines[-25:])), status == _UNRESOLVED)
        return output.read_text(encoding="utf-8")


def local_path(address: str, root: Path) -> Path | None:
    from urllib.request import url2pathname

    if address.startswith("file:"):
        return root / url2pathname(re.sub(r"^file:(//)?|#.*", "", address))
    return None if re.match(r"[\w+]+:|\$", address) else root / address


def _as_url(address: str, root: Path) -> str:
    return path.as_uri() if (path := local_path(address, root)) else address


def _present(addresses: Sequence[str], root: Path) -> list[str]:
    """pip passes over a folder that is not there, and uv would not."""
    return [_as_url(one, root) for one in filter(None, addresses) if os.path.exists(local_path(one, root) or root)]
