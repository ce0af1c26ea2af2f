"""The packages of this Python that a project's tests and benchmarks need."""

from __future__ import annotations

import ast
import contextlib
import importlib.metadata
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from packaging.utils import canonicalize_name

_MAY_NAME_PLUGINS = re.compile(
    r"pyproject\.toml|setup\.(py|cfg)|(tox|pytest)\.ini|noxfile\.py|.*requirements.*\.(txt|in)|\.github/workflows/.*"
)


def imported_names(module: ast.Module) -> Iterator[str]:
    """The top-level modules."""
    for node in ast.walk(module):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "importorskip":
            yield from (str(name.value).partition(".")[0] for name in node.args[:1] if isinstance(name, ast.Constant))


def parsed(path: Path) -> ast.Module:
    try:
        return ast.parse(path.read_bytes())
    except (OSError, SyntaxError, ValueError, RecursionError):  # running it will say so
        return ast.Module([], [])


def packages_needed(root: Path, files: Sequence[str], importers: Iterable[str]) -> list[str]:
    """What `importers` import, and the pytest plugins that the project names. Only those that came from an index."""
    own = {part.removesuffix(".py") for file in files if file.endswith(".py") for part in PurePosixPath(file).parts}
    modules = {name for file in importers for name in imported_names(parsed(root / file))} - own
    providers = importlib.metadata.packages_distributions() if modules else {}
    # Which of several packages holds what is imported from a namespace, as from `nvidia`, is not known.
    names = {found[0] for module in modules if len(set(found := providers.get(module, []))) == 1}

    naming = (root / file for file in files if _MAY_NAME_PLUGINS.fullmatch(file) and (root / file).is_file())
    named = {canonicalize_name(word) for path in naming for word in re.findall(r"[\w-]+", path.read_text("latin-1"))}
    plugins = (point.dist.name for point in importlib.metadata.entry_points(group="pytest11") if point.dist)
    names.update(name for name in plugins if canonicalize_name(name) in named)
    return sorted({canonicalize_name(name) for name in names if is_from_an_index(name)} - {"perfgate"})


def is_from_an_index(name: str) -> bool:
    """Or else an index may have a stranger's package of that name."""
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        return importlib.metadata.distribution(name).read_text("direct_url.json") is None
    return False
