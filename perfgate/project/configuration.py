"""A commit's configuration, and the paths that it names."""

from __future__ import annotations

from perfgate.errors import PerfgateError
from perfgate.host.trees import Tree
from perfgate.model import case_id
from perfgate.model.config import CONFIG_FILE, Config, parse_config
from perfgate.model.files import decode_text
from perfgate.project.git import Repository
from perfgate.project.suite import discover


def config_at(repository: Repository, commit: str, current: Config, warnings: list[str]) -> Config:
    """A commit's configuration. One from before the gate was set up builds and runs as the current one does."""
    name = f"{CONFIG_FILE} at {commit[:7]}"
    try:
        for data in repository.files_at(commit, CONFIG_FILE).values():
            config = parse_config(decode_text(data, name), name)
            config.build = config.build or current.build
            config.python_path = config.python_path or current.python_path
            return config
    except PerfgateError as error:
        warnings.append(f"{error}. The current configuration is used on both sides.")
    return current


def benchmark_paths(tree: Tree) -> list[str]:
    return discover(tree) if tree.config.benchmarks is None else tree.config.benchmarks


def require_paths(tree: Tree) -> None:
    for key, paths in {"benchmarks": tree.config.benchmarks, "accuracy": tree.config.accuracy}.items():
        for path in paths or ():
            if not tree.config.build and not (tree.root / case_id.module_of(path)).exists():
                raise PerfgateError(f"{CONFIG_FILE}: `{key}` lists {path}, which is missing or ignored by git")
