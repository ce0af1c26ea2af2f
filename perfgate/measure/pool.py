"""Starting workers: which parent forks them, and when that parent is replaced."""

from __future__ import annotations

import random
import time
from collections.abc import Mapping, Sequence

from perfgate.measure.clock import Clock
from perfgate.measure.runtime import Runtime
from perfgate.measure.trees import Tree
from perfgate.measure.workers import Parent, Worker

# A parent is kept until it has served this many times as long as it took to start.
_PAYBACK = 5


class Pool:
    def __init__(self, runtime: Runtime, clock: Clock) -> None:
        self.runtime = runtime
        self.clock = clock
        self.random = random.Random()
        self.broken_cases: set[tuple[Tree, str]] = set()  # passed over, uncalled, on the way to a test's later cases
        self._preload: Sequence[str] = ()
        self._project_modules: Sequence[str] = ()
        self._parents: dict[frozenset[tuple[str, str]], Parent] = {}

    def preload(self, modules: Sequence[str], project_modules: Sequence[str]) -> None:
        """Have parents import `modules` from now on, unless that would bring in one of the project's own."""
        self.renew()
        self._preload, self._project_modules = modules, project_modules

    def renew(self) -> None:
        for parent in self._parents.values():
            parent.close()
        self._parents.clear()

    def begin_round(self) -> None:
        """Sides that cannot share a parent get fresh ones every round: a parent has a bias of its own."""
        worn = any(time.monotonic() - p.started > _PAYBACK * max(p.start_seconds, 0.5) for p in self._parents.values())
        if worn or len(self._parents) > 1:
            self.renew()

    def parent_for(self, tree: Tree) -> Parent:
        env = self.runtime.parent_environment(tree)
        key = frozenset(env.items())
        if key in self._parents and not self._parents[key].alive:
            self._parents.pop(key).close()
        if key not in self._parents:
            self._parents[key] = Parent(self.runtime, env, self._preload, self._project_modules)
        return self._parents[key]


class Crew:
    """One worker for each of some trees, started together and replaced together."""

    def __init__(self, pool: Pool, arguments: Mapping[Tree, list[str]]) -> None:
        self._pool = pool
        self._arguments = arguments
        self._workers: dict[Tree, Worker] = {}

    def start(self) -> None:
        """Fork the workers, in random order and with the same heap layout, and let them collect."""
        pool = self._pool
        seed = pool.random.getrandbits(31) | 1 << 31
        missing = {tree: pool.parent_for(tree) for tree in self._arguments if tree not in self._workers}
        for tree in pool.random.sample(list(missing), len(missing)):
            args = [*tree.config.benchmark_args, *self._arguments[tree]]
            self._workers[tree] = Worker(pool.runtime, missing[tree], tree, args, seed, pool.clock)

    def ready(self) -> list[Worker]:
        """The workers, in the order of their trees, all past collection and stopped."""
        if not self._workers:
            self.start()
        for worker in self._workers.values():
            worker.wait_until_collected()
        return [self._workers[tree] for tree in self._arguments]

    def running(self) -> list[Worker]:
        return list(self._workers.values())

    def dismiss(self, gracefully: bool) -> None:
        while self._workers:
            self._workers.popitem()[1].close(gracefully)

    def __enter__(self) -> Crew:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.dismiss(gracefully=kind is None)
