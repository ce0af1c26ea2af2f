"""Which packages a build or the cases use, so that a pin for any other costs nothing."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from perfgate.host.trees import Tree
from perfgate.project.dependencies.installed import Installed
from perfgate.project.dependencies.pins import normalised

_BUILD_TOOLS = re.compile(r"numpy|torch|cython|pybind11|nanobind|cffi|pythran|cmake|ninja|meson.*|(nvidia|cuda)-.*")
_BUILD_FILES = ("setup.py", "meson.build", "CMakeLists.txt", "Makefile")
_BUILD_REQUIRES = re.compile(r"^\[build-system\].*?(?=^\[|\Z)", re.DOTALL | re.MULTILINE)
_PACKAGE_WORDS = re.compile(r"^(python-|py-?)|(-python|-py|-cu\d+|-cuda\d+x)$")


@dataclass(frozen=True)
class Seen:
    """In the processes that ran some cases."""

    modules: Collection[str]  # top-level, from outside the tree
    sources: Callable[[], Iterable[bytes]]  # of the project's own files that were loaded
    sought: Collection[str] = ()  # top-level modules, whether or not they were found
    lacks_a_module: bool = False  # and has failed for it
    is_partial: bool = False  # other processes ran too


def used_by_cases(names: Collection[str], one_sided: Collection[str], seen: Seen, shared: Installed) -> set[str]:
    """`one_sided` are the packages that only some of the sides name."""
    present = {name for name in names if name in shared.versions}
    absent = set(names) - present
    used = {name for name in present if seen.is_partial or not shared.modules(name).isdisjoint(seen.modules)}
    used |= {name for name in absent if seen.lacks_a_module or _is_among(name, seen.modules)}
    used |= {name for name in absent if name in one_sided and _is_among(name, seen.sought)}
    return used - _only_for_pytest(used, seen, shared)


def used_by_build(names: Collection[str], tree: Tree) -> set[str]:
    """Nothing is seen of what a build imports, so these are the usual tools, and whatever its files name."""
    command = tree.config.build or ""
    if not command or re.search(r"\s(-r|--requirements?)\s", command):  # the second installs its own
        return set()
    files = (tree.root / name for name in tree.files if name in _BUILD_FILES or name in command.split())
    texts = [command, *(_without_requirements(_text(file)) for file in files)]
    texts += _BUILD_REQUIRES.findall(_text(tree.root / "pyproject.toml"))
    words = set(map(normalised, re.findall(r"[\w-]+", " ".join(texts))))
    return {name for name in names if _BUILD_TOOLS.fullmatch(name) or name in words}


def of_pytest(shared: Installed) -> set[str]:
    """What a worker has imported before it has a side. The gate lends some of these to a Python without pytest."""
    lent = {"pytest", "pluggy", "iniconfig", "packaging", "pygments", "exceptiongroup", "tomli"}
    return lent | shared.with_requirements(["pytest", "setuptools"])


def _only_for_pytest(used: set[str], seen: Seen, shared: Installed) -> set[str]:
    if not used:
        return set()
    harness = of_pytest(shared) | shared.with_requirements(p for p in shared.pytests_plugins() if "pytest" in p)
    if not (suspects := (used & harness) - {name for name in used if "pytest" in name}):
        return used & harness
    others = [name for name in shared.versions.keys() - harness if not shared.modules(name).isdisjoint(seen.modules)]
    imported = set(map(bytes.decode, re.findall(rb"(?:import|from)\s+(\w+)", b"\n".join(seen.sources()))))
    named = [name for name in suspects if imported & shared.modules(name) or _is_among(name, imported)]
    return (used & harness) - shared.with_requirements([*others, *named]) - set(named)


def _is_among(name: str, modules: Iterable[str]) -> bool:
    """Of a package that is not installed, whose modules can only be guessed from its name."""
    return not {name, _PACKAGE_WORDS.sub("", name)}.isdisjoint(map(normalised, modules))


def _without_requirements(text: str) -> str:
    return re.sub(r"""["'][\w.-]+\s*[<>=!~]=?\s*\d[^"']*["']""", "", text)


def _text(path: Path) -> str:
    return path.read_text(errors="replace") if path.is_file() else ""
