"""`perfgate init`: a configuration, a workflow, and a first benchmark if there is none."""

from __future__ import annotations

import ast
import contextlib
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import jinja2
import tomli

from perfgate.errors import PerfgateError
from perfgate.model.config import CONFIG_FILE, MACHINE_NAME
from perfgate.model.files import read_text, require_inside, write_text
from perfgate.project.git import GitError, Repository
from perfgate.project.suite import discover_in

WORKFLOW_FILE = ".github/workflows/perfgate.yml"
STARTER_FILE = "benchmarks/test_speed.py"
_STARTER_TESTS = 5
_BUILDS_CODE = re.compile(r"ext[_-]modules|cythonize|scikit.build|maturin|mesonpy|setuptools.rust|cffi_modules")


@dataclass
class Setup:
    benchmarks: list[str]  # those that were there
    next_command: str
    written: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    placeholder: bool = False  # the starter benchmark calls nothing of the project's


def init(runners: Sequence[str] = (), folder: Path | None = None) -> Setup:
    """`runners` are the labels of self-hosted runners. No file is overwritten."""
    if bad := [name for name in runners if not re.match(MACHINE_NAME, name)]:
        raise PerfgateError(f"{bad[0]!r} is not a runner's label; use letters, digits, '.', '_' and '-'")
    repository = Repository.containing(folder or Path.cwd())
    root, files = repository.root, repository.working_files()
    setup = Setup(discover_in(root, files), _next_command(repository))
    packaging = "".join(_text(root / name) for name in ("pyproject.toml", "setup.py", "setup.cfg"))
    requirements = [f"-r {shlex.quote(f)}" for f in files if re.fullmatch(r"requirements([-_](dev|tests?))?\.txt", f)]
    requirements += ["."] if "setup.py" in files or _is_a_package(root) else []

    contents = {
        CONFIG_FILE: _render(
            "perfgate.yml",
            benchmarks=_folders(setup.benchmarks, files) or ["benchmarks"],
            compiled=_BUILDS_CODE.search(packaging),
        ),
        WORKFLOW_FILE: _render("workflow.yml", runners=list(dict.fromkeys(runners)), requirements=requirements),
    }
    if not setup.benchmarks and not (root / CONFIG_FILE).exists():
        tests = _spread(list(_plain_tests(root, files)))
        contents[STARTER_FILE], setup.placeholder = _render("starter.py", tests=tests), not tests
    for name, text in contents.items():
        if there := next((p for p in (name, name.replace(".yml", ".yaml")) if os.path.lexists(root / p)), None):
            setup.kept.append(there)
        else:
            write_text(require_inside(root, name), text)
            setup.written.append(name)
    return setup


def _render(name: str, **values: object) -> str:
    # A workflow is full of Jinja's usual braces.
    environment = jinja2.Environment(
        "<%",
        "%>",
        "<<",
        ">>",
        loader=jinja2.PackageLoader("perfgate.commands"),
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.get_template(f"{name}.j2").render(values)


def _text(path: Path) -> str:
    return path.read_text(errors="replace") if path.is_file() else ""


def _is_a_package(root: Path) -> bool:
    if not (root / "pyproject.toml").is_file():
        return False
    try:
        settings = tomli.loads(read_text(root / "pyproject.toml"))
    except tomli.TOMLDecodeError as error:
        raise PerfgateError(f"pyproject.toml is not TOML: {error}; correct it") from None
    return "project" in settings or "poetry" in settings.get("tool", {})


def _next_command(repository: Repository) -> str:
    if not repository.find_commit("HEAD"):
        return 'git add --all && git commit --message "Start" && perfgate check --base HEAD'
    names = ["main", "master"]
    with contextlib.suppress(GitError):
        names.append(repository.text("symbolic-ref", "--short", "refs/remotes/origin/HEAD"))
    return shlex.join(["perfgate", "check", "--base", next(filter(repository.find_commit, names), "HEAD")])


def _folders(benchmarks: Sequence[str], files: Sequence[str]) -> list[str]:
    """A folder stands for its files if it is named for benchmarks, so that new ones are found too."""
    paths = set()
    for path in map(PurePosixPath, benchmarks):
        named = [folder for folder in path.parents if re.search(r"bench|perf", folder.name)]
        only_benchmarks = [
            folder
            for folder in named
            if all(f in benchmarks for f in files if f.startswith(f"{folder}/") and re.search(r"/test\w*\.py$", f))
        ]
        # pytest looks in a folder only for files with its usual names.
        paths.add(str(only_benchmarks[-1] if only_benchmarks and path.name.startswith("test_") else path))
    return sorted(paths)


def _plain_tests(root: Path, files: Sequence[str]) -> Iterator[list[str]]:
    """For each test file, the tests that can simply be called."""
    for file in files:
        module = file.removesuffix(".py").split("/")
        if file.endswith(".py") and module[-1].startswith("test_") and all(map(str.isidentifier, module)):
            with contextlib.suppress(SyntaxError, ValueError):
                functions = (node for node in ast.parse(_text(root / file)).body if isinstance(node, ast.FunctionDef))
                yield [
                    f"{'.'.join(module)}:{function.name}"
                    for function in functions
                    if function.name.startswith("test") and not function.args.args and not function.decorator_list
                ]


def _spread(by_file: list[list[str]]) -> list[str]:
    """The first test of each file, then the second."""
    ranked = sorted((rank, test) for tests in by_file for rank, test in enumerate(tests))
    return sorted(test for _, test in ranked[:_STARTER_TESTS])
