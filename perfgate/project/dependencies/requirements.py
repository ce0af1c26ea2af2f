"""Requirements files, and the requirements in pyproject.toml, setup.cfg and setup.py."""

from __future__ import annotations

import configparser
import contextlib
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import tomli

from perfgate.project.dependencies.locks import rooted
from perfgate.project.dependencies.pins import Declared, parse_pin

_OPTION = re.compile(r"(--[\w-]+|-\w)[\s=]*(.*)")
_INCLUDING = ("-r", "--requirement", "-c", "--constraint")
_QUOTED = re.compile(r"""(["'])([A-Za-z][\w.-]*(?:\[[\w,-]+\])?\s*(?:[<>]|[=!~]=|@ ).*?)\1""")


def read_requirements(file: str, text: str, platform: Mapping[str, str]) -> Declared:
    declared = Declared()
    for line in _lines(text):
        line = re.sub(r"^(-e|--editable)[\s=]*(?=\w+\+)", "", line)  # from git
        if option := _OPTION.fullmatch(line):
            _take_option(option[1], option[2].strip("\"'"), file, declared)
            continue
        try:
            pin = parse_pin(re.sub(r"\s+--.*", "", line), platform)
        except ValueError:
            declared.rest.append(line)
            continue
        if pin:
            hashes = tuple(re.findall(r"--hash[\s=]+(\S+)", line))
            declared.pins.append(replace(pin, hashes=hashes, place=(file, "")))
            declared.rest += [f"{pin.name}[{extra}]" for extra in pin.extras]
    return declared


def read_packaging(file: str, text: str, platform: Mapping[str, str]) -> Declared:
    """What a build requires is left out, since pip gives it those in an environment of its own."""
    declared = Declared()
    lists = {".toml": _in_pyproject, ".cfg": _in_setup_cfg, ".py": _in_setup_py}[posixpath.splitext(file)[1]](text)
    for part, lines in lists:
        for line in (line for line in lines if isinstance(line, str)):
            with contextlib.suppress(ValueError):
                if pin := parse_pin(line, platform):
                    declared.pins.append(replace(pin, place=(file, part)))
    return declared


def _lines(text: str) -> list[str]:
    joined = re.sub(r"\\\r?\n", " ", text)
    return [bare for line in joined.splitlines() if (bare := re.sub(r"(^|\s)#.*", "", line).strip())]


def _take_option(name: str, value: str, file: str, declared: Declared) -> None:
    indexes = declared.indexes
    if name in _INCLUDING:
        declared.includes.append(rooted(value, posixpath.dirname(file)))
        return
    declared.rest.append(f"{name} {value}")
    if name in ("-i", "--index-url"):
        indexes.default = value
    elif name == "--extra-index-url":
        indexes.others.append(value)
        indexes.are_equal = True
    elif name in ("-f", "--find-links"):
        indexes.links += [rooted(value, posixpath.dirname(file)), value]  # pip tries both
    elif name == "--no-index":
        indexes.flags.append(name)
    elif name == "--pre":
        indexes.flags.append("--prerelease=allow")
    elif name in ("--no-binary", "--only-binary", "--trusted-host"):
        indexes.flags += (f"{name}={one}" for one in value.split(","))


def _in_pyproject(text: str) -> Iterator[tuple[str, Iterable[object]]]:
    settings = tomli.loads(text)
    project, tools = settings.get("project", {}), settings.get("tool", {})
    yield "dependencies", project.get("dependencies", ())
    yield from project.get("optional-dependencies", {}).items()
    yield from settings.get("dependency-groups", {}).items()
    yield from ((key, value) for key, value in tools.get("uv", {}).items() if key.endswith("-dependencies"))
    of_poetry = tools.get("poetry", {}).get("dependencies", {}).items()
    yield (
        "poetry",
        [f"{name}{'==' * str(wanted)[:1].isdigit()}{wanted}" for name, wanted in of_poetry if name != "python"],
    )


def _in_setup_cfg(text: str) -> Iterator[tuple[str, Iterable[object]]]:
    settings = configparser.RawConfigParser()
    settings.read_string(text)
    yield "", _lines(settings.get("options", "install_requires", fallback=""))
    if settings.has_section("options.extras_require"):
        yield from ((extra, _lines(lines)) for extra, lines in settings.items("options.extras_require"))


def _in_setup_py(text: str) -> Iterator[tuple[str, Iterable[object]]]:
    """Every string that reads as a requirement with a version, since the lists are often computed."""
    yield "", [match[2] for line in _lines(text) for match in _QUOTED.finditer(line)]
