"""What every command that measures needs: its validated input, a scratch folder, and workers."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from perfgate.errors import PerfgateError
from perfgate.gate.options import Options
from perfgate.gate.settings import config_at, require_paths
from perfgate.measure import locks, machine
from perfgate.measure.build import build
from perfgate.measure.build_cache import BuildCache
from perfgate.measure.clock import Clock
from perfgate.measure.git import Repository
from perfgate.measure.lanes import run_in_lanes
from perfgate.measure.pool import Pool
from perfgate.measure.runtime import Runtime
from perfgate.measure.scratch import open_scratch
from perfgate.measure.trees import Tree, link_data, snapshot_commit, snapshot_working_tree, take_build
from perfgate.measure.trial import Trial
from perfgate.model.config import read_config
from perfgate.progress import Progress

_BUILD_VARIABLES = ("CC", "CXX", "CFLAGS", "CXXFLAGS", "LDFLAGS", "CUDA_HOME", "TORCH_CUDA_ARCH_LIST")


class Bench:
    def __init__(self, options: Options, progress: Progress | None) -> None:
        """Reads and validates the input, so that a mistake costs no measuring."""
        if sys.platform != "linux":
            raise PerfgateError(f"perfgate measures on Linux only, and this is {sys.platform}; use a Linux runner")
        self.options, self.progress = options, progress or Progress()
        self.repository = Repository.containing(Path(options.folder))
        self.head = self.repository.commit("HEAD")
        self.config = config = read_config(self.repository.root)
        self.selectors = options.selectors(self.repository.root, [command.name for command in config.commands])
        self.clock = Clock(options.budget or config.budget, options.timeout or config.timeout)
        self.gpus = machine.find_gpus()
        self.machine = machine.describe_machine(self.gpus, config.machine)
        self.runner = options.runner or self.machine.name
        self.warnings: list[str] = []
        self._unlocked = sorted(set(self.gpus.uuids))

    @contextlib.contextmanager
    def open(self, commit: str | None = None) -> Iterator[Tree]:
        """Yields the after side: the commit, or else the working tree. No process or file outlives the block."""
        with open_scratch() as self.scratch, contextlib.ExitStack() as self.cleanup:
            self.progress.stage("Copying the sides")
            after = self.snapshot(commit, "after")
            require_paths(after)
            self.pool = Pool(Runtime(self.options.python, self.repository, self.scratch, after), self.clock)
            self.cleanup.callback(self.pool.close)
            yield after

    def snapshot(self, commit: str | None, side: str) -> Tree:
        if commit is None:
            return snapshot_working_tree(self.repository, self.scratch, self.config, side)
        config = config_at(self.repository, commit, self.config, self.warnings)
        return snapshot_commit(self.repository, self.scratch, commit, config, side)

    def build(self, tree: Tree) -> str | None:
        """Returns what went wrong, if anything."""
        link_data(tree, self.repository, self.config.data)
        if folder := self.options.builds.get(tree.side):
            take_build(tree, folder)
            return None
        if not tree.config.build:
            return None
        cache = self._cache_of(tree)
        if cache and cache.restore():
            return None
        self.progress.stage(f"Building the {tree.side} side")
        failure = build(self.pool.runtime, tree)
        if cache and not failure:
            try:
                cache.store()
            except OSError as error:
                self.warnings.append(f"The base's build was not kept; check `build_cache`: {str(error)[:300]}")
        return failure

    def _cache_of(self, tree: Tree) -> BuildCache | None:
        if not self.config.build_cache or tree.side != "before":
            return None
        folder = self.repository.root / os.path.expanduser(os.path.expandvars(self.config.build_cache))
        runtime, variables = self.pool.runtime, [os.environ.get(name) for name in _BUILD_VARIABLES]
        host = [self.machine, machine.host_settings(builds=True).get("compiler"), self.gpus.settings.get("driver")]
        return BuildCache(folder, tree, [runtime.python, runtime.distributions, self.config.env, variables, host])

    def lock_gpus(self) -> None:
        """Until the end: another job's accuracy tests would disturb timing as much as its benchmarks."""
        if self._unlocked:
            names, self._unlocked = self._unlocked, []
            self.cleanup.enter_context(locks.hold("GPU", names, len(names), self.clock, self.progress))

    def time(self, trials: Sequence[Trial], progress: Progress | None = None, passes: int = 1) -> None:
        """`passes` is how many calls share this job's error budget."""
        most = len(self.gpus.ids) if self.options.gpus == "all" else self.options.gpus
        run_in_lanes(self.pool, trials, self.gpus, most, self.options.all_jobs * passes, progress or self.progress)
