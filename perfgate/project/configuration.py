"""A commit's configuration, and the paths that it names."""

from __future__ import annotations

import itertools

from msgspec.structs import replace

from perfgate.errors import PerfgateError
from perfgate.host.trees import Tree
from perfgate.model import case_id
from perfgate.model.config import CONFIG_FILE, Config, Override, Rules, parse_config
from perfgate.model.files import decode_text
from perfgate.model.warnings import ConfigUnreadable, RunWarning
from perfgate.project.discovery import asv
from perfgate.project.discovery.harnesses import asv_folders, listed_scripts, named_entries, scripts_of
from perfgate.project.discovery.suite import discover, is_written_for_the_gate
from perfgate.project.git import Repository

_WORKFLOWS = ".github/workflows"
_SELECTING = ("-k", "-m", "--deselect", "--ignore", "--ignore-glob")


def config_at(repository: Repository, commit: str, current: Config, warnings: list[RunWarning]) -> Config | None:
    """A commit's configuration, if it has a readable one. Without a `build`, it builds as the current one does."""
    name = f"{CONFIG_FILE} at {commit[:7]}"
    try:
        for data in repository.files_at(commit, CONFIG_FILE).values():
            config = parse_config(decode_text(data, name), name)
            config.build = config.build or current.build
            if config.environment is None:
                config.environment = current.steps.get("environment")
            config.python_path = config.python_path or current.python_path
            return config
    except PerfgateError as error:
        warnings.append(ConfigUnreadable(str(error)))
    return None


def stand_in_config(tree: Tree, current: Config) -> Config:
    """For a commit that has none: it builds and runs as the current one does, but a change cannot set its own limits.

    A project that is only now adopting the gate may still choose what fails it.
    """
    adopting = not any(
        case_id.contains(_WORKFLOWS, file)
        and (tree.root / file).is_file()
        and b"perfgate" in (tree.root / file).read_bytes()
        for file in tree.files
    )
    by_runner = [Override(runner=o.runner, fail_on=o.fail_on) for o in current.overrides if o.cases == "*"]
    config = replace(current, **dict.fromkeys(Rules.__struct_fields__), overrides=[])
    config.environment = current.steps.get("environment")
    if adopting:
        config = replace(config, fail_on=current.fail_on, overrides=by_runner)
    if is_written_for_the_gate(tree):  # so its benchmarks have run with no configuration
        paths = None if current.benchmarks is None else [*current.benchmarks, *discover(tree)]
        arguments = _without_selection(current.benchmark_args)
        config = replace(config, benchmarks=paths, benchmark_args=arguments, env={}, references=[])
    return config


def _without_selection(arguments: list[str]) -> list[str]:
    return [
        argument
        for previous, argument in itertools.pairwise(["", *arguments])
        if previous not in _SELECTING and not argument.startswith(_SELECTING)
    ]


def benchmark_paths(tree: Tree) -> list[str]:
    """Of every kind. An asv suite that was only found is left out if `benchmarks` says what to run."""
    config = tree.config
    scripts = [command[0] for command in listed_scripts(tree).values()]
    suites = asv_folders(tree) if config.benchmarks is None or config.asv else []
    return list(
        dict.fromkeys([*(discover(tree) if config.benchmarks is None else config.benchmarks), *scripts, *suites])
    )


def require_paths(tree: Tree) -> None:
    for key, paths in {"benchmarks": tree.config.benchmarks, "accuracy": tree.config.accuracy}.items():
        for path in paths or ():
            if not tree.config.build and not (tree.root / case_id.module_of(path)).exists():
                raise PerfgateError(f"{CONFIG_FILE}: `{key}` lists {path}, which is missing or ignored by git")
    for entry in named_entries(tree.config.scripts):
        if not scripts_of(tree, entry):
            raise PerfgateError(f"{CONFIG_FILE}: `scripts` lists {entry}, and no script that git sees matches that")
    if isinstance(tree.config.asv, str):
        if not (tree.root / tree.config.asv).is_file():
            raise PerfgateError(f"{CONFIG_FILE}: `asv` is {tree.config.asv}; give the path of an asv.conf.json")
        asv.read_suite(tree.root, tree.config.asv)
