"""`perfgate init`: a configuration and a workflow for the benchmarks that a repository has."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import jinja2

from perfgate.errors import PerfgateError
from perfgate.model import words
from perfgate.model.config import CONFIG_FILE, MACHINE_NAME
from perfgate.model.files import require_inside, write_text
from perfgate.project.discovery import cargo
from perfgate.project.discovery.inventory import Inventory, take_inventory
from perfgate.project.git import GitError, Repository
from perfgate.project.packaging import Packaging

WORKFLOW_FILE = ".github/workflows/perfgate.yml"
STARTER_FILE = "benchmarks/test_speed.py"


@dataclass
class Setup:
    benchmarks: list[str]  # the test files that were there
    next_command: str
    written: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    placeholder: bool = False  # there was no benchmark, and the starter only shows how to write one
    found: list[str] = field(default_factory=list)  # a sentence for each kind of benchmark
    to_do: list[str] = field(default_factory=list)  # what only the user can do


def init(runners: Sequence[str] = (), folder: Path | None = None) -> Setup:
    """`runners` are the labels of self-hosted runners. No file is overwritten."""
    if bad := [name for name in runners if not re.match(MACHINE_NAME, name)]:
        raise PerfgateError(f"{bad[0]!r} is not a runner's label; use letters, digits, '.', '_' and '-'")
    repository = Repository.containing(folder or Path.cwd())
    root, files = repository.root, repository.working_files()
    inventory, packaging = take_inventory(root, files), Packaging(root, files)
    setup = Setup(inventory.tests, _next_command(repository), found=list(_found(inventory, packaging)))
    setup.placeholder = inventory.is_empty and not (root / CONFIG_FILE).exists()
    installs = packaging.installs([name for suite in inventory.asv_suites for name in suite.requirements])

    contents = {
        CONFIG_FILE: _render(
            "perfgate.yml",
            commands=inventory.commands,
            build=_build(inventory, packaging),
        ),
        WORKFLOW_FILE: _render("workflow.yml", runners=list(dict.fromkeys(runners)), installs=installs),
    }
    if setup.placeholder:
        contents[STARTER_FILE] = _render("starter.py")
    for name, text in contents.items():
        if there := next((p for p in (name, name.replace(".yml", ".yaml")) if os.path.lexists(root / p)), None):
            setup.kept.append(there)
        else:
            write_text(require_inside(root, name), text)
            setup.written.append(name)
    setup.to_do = list(_to_do(setup, inventory, packaging, installs, bool(runners)))
    return setup


def _build(inventory: Inventory, packaging: Packaging) -> list[str]:
    build = [*packaging.build, *inventory.of_cmake.build, *inventory.of_cargo.build]
    return cargo.with_settings(build) if _needs_rust(inventory, packaging) else build


def _needs_rust(inventory: Inventory, packaging: Packaging) -> bool:
    return bool(inventory.of_cargo.commands or packaging.of_maturin)


def _found(inventory: Inventory, packaging: Packaging) -> Iterator[str]:
    kinds = {
        "benchmarks": inventory.tests,
        "benchmark scripts": inventory.scripts,
        "an asv suite": [suite.folder for suite in inventory.asv_suites],
        "a maturin package": [os.path.normpath(f"{folder}/pyproject.toml") for folder in packaging.of_maturin],
    }
    yield from (f"Found {kind} in {words.listed(paths)}" for kind, paths in kinds.items() if paths)
    for tool, programs in (("CMake", inventory.of_cmake), ("Cargo", inventory.of_cargo)):
        if names := [command.name for command in programs.commands]:
            yield f"Found {tool}'s benchmark programs {words.listed(names)}"


def _to_do(
    setup: Setup, inventory: Inventory, packaging: Packaging, installs: Sequence[str], self_hosted: bool
) -> Iterator[str]:
    if setup.placeholder:
        yield f"Write a benchmark in {STARTER_FILE}: none was found, and it has only an example in a comment."
    yield from (f"{problem}." for problem in inventory.problems)
    if inventory.other_scripts:
        yield f"These call a timing helper too; list any under `scripts`: {words.listed(inventory.other_scripts)}."
    if inventory.unknown_scripts:
        yield (
            f"These call no timing helper that the gate knows: {words.listed(inventory.unknown_scripts)}. "
            "If one has its own, name that under `helpers`, and the script under `scripts`."
        )
    if packaging.build_requirements and CONFIG_FILE in setup.written:
        yield f"Have {words.listed(packaging.build_requirements, 10)} installed: `build` uses the environment's own."
    if WORKFLOW_FILE not in setup.written:
        return
    yield f"In {WORKFLOW_FILE}, replace `org` in `org/perfgate@v1` with the owner of your copy of the action."
    if self_hosted and installs:
        yield f"Prepare each runner's python3 with: {' && '.join(f'pip install {line}' for line in installs)}"
    elif inventory.needs_gpu and not self_hosted:
        yield "The benchmarks seem to need a GPU: set `runs-on` there, or delete it and use `init --runners LABEL`."
    if inventory.of_cmake.commands:
        yield "Have the runner install CMake and the libraries that the programs link with."
    if self_hosted and _needs_rust(inventory, packaging):
        yield "Have `cargo` on each runner's PATH."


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


def _next_command(repository: Repository) -> str:
    if not repository.find_commit("HEAD"):
        return 'git add --all && git commit --message "Start" && perfgate check --base HEAD'
    names = ["main", "master"]
    with contextlib.suppress(GitError):
        names.append(repository.text("symbolic-ref", "--short", "refs/remotes/origin/HEAD"))
    return shlex.join(["perfgate", "check", "--base", next(filter(repository.find_commit, names), "HEAD")])
