"""What every command that measures needs: its validated input, a scratch folder, and workers."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from perfgate.host import locks, machine
from perfgate.host.clock import Clock
from perfgate.host.scratch import open_scratch
from perfgate.host.trees import Tree
from perfgate.model.baseline import read_baselines
from perfgate.model.config import read_config
from perfgate.model.warnings import RunWarning
from perfgate.pipeline.environments import Environments
from perfgate.pipeline.options import Options
from perfgate.progress import Progress
from perfgate.project.build import build, files_made
from perfgate.project.caches import Caches, RecordsFolder
from perfgate.project.configuration import benchmark_paths, config_at, require_paths, stand_in_config
from perfgate.project.data import link_data
from perfgate.project.gcc_cache import GccCache
from perfgate.project.git import Repository
from perfgate.project.inside import join_build_to_tests
from perfgate.project.snapshots import copy_sources, snapshot_commit, snapshot_working_tree, take_build
from perfgate.project.surroundings import Surroundings
from perfgate.sources.pytest.parents import Parents
from perfgate.sources.runtime import Kernels, Runtime


class RunContext:
    def __init__(self, options: Options, progress: Progress | None) -> None:
        """Reads and validates the input, so that a mistake costs no measuring."""
        machine.require_linux()
        self.options, self.progress = options, progress or Progress()
        self.repository = Repository.containing(Path(options.folder))
        self.head = self.repository.commit("HEAD")
        self.config = config = read_config(self.repository.root)
        self.selectors = options.selectors(self.repository.root, [command.name for command in config.commands])
        self.clock = Clock(options.budget or config.budget, options.timeout or config.timeout)
        self.gpus = machine.find_gpus()
        self.machine = machine.describe_machine(self.gpus, config.machine)
        self.runner = options.runner or self.machine.name
        self.warnings: list[RunWarning] = []
        self._compiled_is_kept: set[Path] = set()  # by the trees' folders

    @contextlib.contextmanager
    def open(self, commit: str | None = None, base: str | None = None) -> Iterator[Tree]:
        """Yields the after side: the commit, or else the working tree. No process or file outlives the block.

        `base` is a commit whose configuration binds too.
        """
        configs = [self.config, *filter(None, [config_at(self.repository, base, self.config, []) if base else None])]
        self._unlocked = sorted(set(self.gpus.uuids))
        self._follows_pins = any(config.follows_pins for config in configs) or bool(base and len(configs) == 1)
        self.caches = caches = Caches(self.repository.root, configs, self.warnings)
        with caches.guarded(), open_scratch() as self.scratch, contextlib.ExitStack() as self.cleanup:
            self.progress.stage("Copying the sides")
            after = self.snapshot(commit, "after")
            require_paths(after)
            kernels = Kernels(caches.kernels("triton"), caches.kernels("tunings"), caches.cold)
            self.runtime = Runtime(self.options.python, self.repository.root, self.scratch, after, kernels)
            self.environments = Environments(self.repository, self.runtime, caches, after, self.progress)
            self.cleanup.callback(self.environments.close)
            self._surroundings = Surroundings(self.repository.root, self.config, self.runtime.python, self._toolchain())
            self.parents = self.cleanup.enter_context(contextlib.closing(Parents(self.runtime)))
            yield after

    @contextlib.contextmanager
    def round(self) -> Iterator[None]:
        """Inside `open`: one of many comparisons. Each has the whole budget, and between them the GPUs are free."""
        outer, self._unlocked = self.cleanup, sorted(set(self.gpus.uuids))
        self.clock.forgive(self.clock.elapsed())
        try:
            with contextlib.ExitStack() as self.cleanup:
                yield
        finally:
            self.cleanup = outer

    @contextlib.contextmanager
    def narrowed_to(self, cases: Sequence[str]) -> Iterator[None]:
        """Inside `open`: a comparison of the before side's code with itself, whose warnings are dropped."""
        options, selectors, known = self.options, self.selectors, len(self.warnings)
        self.options = dataclasses.replace(options, shard=None, before_built=None, after_built=options.before_built)
        self.selectors = list(cases)
        try:
            yield
        finally:
            self.options, self.selectors = options, selectors
            del self.warnings[known:]

    def follow_pins(self, commits: Sequence[str | None]) -> None:
        """Inside `open`, before these sides are built: let each have its own dependencies. None is the working tree."""
        if self._follows_pins:
            self.environments.follow_pins(commits)

    def open_base(self, base: str | None, after: Tree, others: Sequence[str] = ()) -> Tree | None:
        """Inside `open`, for a command that takes --with. With no `base`, that compares the working tree with itself.

        `others` are further commits that the after side may be compared with.
        """
        after.wishes = self.options.wishes
        self.follow_pins([*filter(None, [base]), *others, None])
        return self.snapshot(base, "before") if base or after.wishes else None

    def snapshot(self, commit: str | None, side: str) -> Tree:
        if commit is None:
            return snapshot_working_tree(self.repository, self.scratch, self.config, side)
        config = config_at(self.repository, commit, self.config, self.warnings)
        tree = snapshot_commit(self.repository, self.scratch, commit, config or self.config, side)
        if config is None and side == "before":
            tree.config, tree.configured = stand_in_config(tree, self.config), False
        return tree

    def build(self, tree: Tree, earlier: Tree | None = None) -> str | None:
        """Returns what went wrong, if anything. What gcc compiled for `earlier` is not compiled again."""
        failure = self.environments.lay(tree) or self._build(tree, earlier)
        if any(tree.site.iterdir()):
            configured = [*(self.config.benchmarks or ()), *self.config.accuracy, *tree.config.accuracy]
            join_build_to_tests(tree, [*self.selectors, *benchmark_paths(tree), *configured])
        tree.made = files_made(tree) if tree.config.steps or tree.built_elsewhere else frozenset()
        return failure

    def _build(self, tree: Tree, earlier: Tree | None) -> str | None:
        link_data(tree, self.repository, self.config.data)
        if folder := self.options.builds.get(tree.side):
            take_build(tree, folder)
            return None
        if not tree.config.steps:
            return None
        kept = self.caches.build_of(tree, self._surroundings)
        if kept and (seconds := self.caches.restore(kept)) is not None:
            tree.build_seconds, tree.build_cached = seconds or None, True
            return None
        self.progress.stage(f"Building the {tree.side} side")
        env, gcc = self.runtime.program_environment(tree), GccCache(tree, earlier, self.scratch)
        if self.caches.is_for_a_fork:
            env |= {name: str(self.scratch.root / name.lower()) for name in ("UV_CACHE_DIR", "PIP_CACHE_DIR")}
        failure = build(tree, gcc.install(env, keeps_compiles=not self.caches.gates_build_time), self.scratch)
        gcc.drop_copies()
        if gcc.was_used:
            tree.build_seconds, tree.reused_compiles = None, True
        if kept and not failure:
            self.caches.keep(kept, tree.build_seconds or 0)
        return failure

    def built_under(self, env: dict[str, str], tree: Tree) -> tuple[Tree, str | None]:
        """The tree's code once more, for another `env`; and what went wrong in building it, if anything."""
        copy = copy_sources(self.repository, self.scratch, tree)
        copy.config, copy.own_env = replace(tree.config, env=env), True
        return copy, self.build(copy)

    def restore_compiled(self, tree: Tree) -> None:
        """Before any of the tree's code runs."""
        kept = self.caches.compiled_by(tree, self._surroundings)
        if kept and self.caches.restore(kept) is not None:
            self._compiled_is_kept.add(tree.built_in)

    def keep_compiled(self, tree: Tree) -> None:
        kept = self.caches.compiled_by(tree, self._surroundings)
        if kept and tree.built_in not in self._compiled_is_kept and any(p.is_file() for p in tree.cache.rglob("*")):
            self._compiled_is_kept.add(tree.built_in)
            self.caches.keep(kept, 0)

    def records_folder(self, after: Tree) -> RecordsFolder | None:
        return self.caches.records(self._surroundings.facts(after))

    def _toolchain(self) -> dict[str, object]:
        return {
            "Python or its packages": [os.path.realpath(self.runtime.python), self.runtime.distributions],
            "the hardware or its driver": [self.machine, self.gpus.settings.get("driver")],
        }

    def known_cases(self) -> set[str]:
        return {*self.selectors, *self._cases_with_baselines}

    @functools.cached_property
    def _cases_with_baselines(self) -> set[str]:
        return {case for entries in read_baselines(self.repository.root).values() for case in entries}

    def lock_gpus(self) -> None:
        """Until the end: another job's accuracy tests would disturb timing as much as its benchmarks."""
        if self._unlocked:
            names, self._unlocked = self._unlocked, []
            self.cleanup.enter_context(locks.hold("GPU", names, len(names), self.clock, self.progress))
