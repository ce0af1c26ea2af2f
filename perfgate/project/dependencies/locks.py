"""The locks of uv, Poetry, PDM and Pipenv, and pylock.toml."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import tomli

from perfgate.project.dependencies.pins import Declared, Indexes, Pin, applies, normalised

Table = dict[str, Any]
_Found = Iterator[tuple[Pin, list[str]]]  # each with its markers, of which one must hold if there are any
_PYPI = "https://pypi.org/simple"


def reader_of(name: str) -> Callable[[str, Indexes], _Found] | None:
    """By the last part of a file's path."""
    if re.fullmatch(r"pylock(\.[^.]+)?\.toml", name):
        return _of_pylock
    return {"uv.lock": _of_uv, "poetry.lock": _of_poetry, "pdm.lock": _of_pdm, "Pipfile.lock": _of_pipenv}.get(name)


def read_lock(file: str, text: str, platform: Mapping[str, str]) -> Declared:
    """A package of the repository's own, which is a folder in a lock, is no pin."""
    folder, name = posixpath.split(file)
    declared, reader = Declared(), reader_of(name)
    assert reader
    for pin, markers in reader(text, declared.indexes):
        if not markers or any(applies(marker, platform) for marker in markers):
            build = pin.versions.partition("+")[2]  # a lock may hold several of torch, for extras that conflict
            url = rooted(pin.url, folder) if pin.url else ""
            declared.pins.append(replace(pin, name=normalised(pin.name), url=url, place=(file, build), is_locked=True))
    indexes = declared.indexes
    indexes.others = [index for index in dict.fromkeys(indexes.others) if index.rstrip("/") != _PYPI]
    indexes.links = [rooted(link, folder) for link in dict.fromkeys(indexes.links)]
    indexes.files = {normalised(name): [rooted(url, folder) for url in urls] for name, urls in indexes.files.items()}
    return declared


def rooted(address: str, folder: str) -> str:
    """A path that is relative to the folder becomes relative to the root. A URL stays."""
    return address if re.match(r"[\w+]+:|\$", address) else posixpath.normpath(posixpath.join(folder, address))


def _of_uv(text: str, indexes: Indexes) -> _Found:
    for package in tomli.loads(text).get("package", ()):
        name, source, markers = package["name"], package["source"], package.get("resolution-markers", [])
        if registry := source.get("registry"):
            (indexes.others if "://" in registry else indexes.links).append(registry)
            files = [*package.get("wheels", ()), package.get("sdist", {})]
            yield Pin(name, f"=={package['version']}", hashes=_hashes(files)), markers
        elif git := source.get("git"):
            folder = re.search(r"subdirectory=([^&#]+)", git)
            yield Pin(name, url=_git(re.split("[?#]", git)[0], git.rpartition("#")[2], folder and folder[1])), markers
        elif url := source.get("url") or source.get("path"):
            yield Pin(name, url=url), markers


def _of_poetry(text: str, indexes: Indexes) -> _Found:
    for package in tomli.loads(text).get("package", ()):
        name, source, markers = package["name"], package.get("source", {}), package.get("markers", {})
        markers = [markers] if isinstance(markers, str) else list(markers.values())
        match source.get("type"):
            case "git":
                yield (
                    Pin(name, url=_git(source["url"], source["resolved_reference"], source.get("subdirectory"))),
                    markers,
                )
            case "url" | "file":
                yield Pin(name, url=source["url"]), markers
            case "legacy" | None:
                indexes.others += [source["url"]] if source else []
                yield Pin(name, f"=={package['version']}", hashes=_hashes(package.get("files", []))), markers


def _of_pdm(text: str, indexes: Indexes) -> _Found:
    for package in tomli.loads(text).get("package", ()):
        name, markers = package["name"], [package["marker"]] if "marker" in package else []
        if "git" in package:
            yield Pin(name, url=_git(package["git"], package["revision"], package.get("subdirectory"))), markers
        elif "url" in package:
            yield Pin(name, url=package["url"]), markers
        elif "path" not in package:
            yield Pin(name, f"=={package['version']}", hashes=_hashes(package.get("files", []))), markers


def _of_pylock(text: str, indexes: Indexes) -> _Found:
    for package in tomli.loads(text).get("packages", ()):
        name, markers = package["name"], [package["marker"]] if "marker" in package else []
        if vcs := package.get("vcs"):
            yield Pin(name, url=_git(vcs["url"], vcs["commit-id"], vcs.get("subdirectory"))), markers
        elif archive := package.get("archive"):
            yield Pin(name, url=archive.get("url") or archive["path"]), markers
        elif "directory" not in package:
            files = [*package.get("wheels", ()), *filter(None, [package.get("sdist")])]
            if "index" in package:
                indexes.others.append(package["index"])
            else:
                indexes.files[name] = [file.get("url") or file["path"] for file in files]
            hashes = tuple(f"sha256:{digest}" for file in files if (digest := file.get("hashes", {}).get("sha256")))
            yield Pin(name, f"=={package['version']}", hashes=hashes), markers


def _of_pipenv(text: str, indexes: Indexes) -> _Found:
    groups = json.loads(text)
    indexes.others += (source["url"] for source in groups.pop("_meta").get("sources", ()))
    for name, package in (item for group in groups.values() for item in group.items()):
        markers = [package["markers"]] if "markers" in package else []
        if "git" in package:
            yield Pin(name, url=_git(package["git"], package["ref"], package.get("subdirectory"))), markers
        elif "version" in package:
            yield Pin(name, package["version"], hashes=tuple(package.get("hashes", ()))), markers


def _hashes(files: list[Table]) -> tuple[str, ...]:
    return tuple(file["hash"] for file in files if "hash" in file)


def _git(url: str, commit: str, folder: str | None) -> str:
    return f"git+{url.removeprefix('git+')}@{commit}" + (f"#subdirectory={folder}" if folder else "")
