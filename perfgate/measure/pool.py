"""Starting workers: which parent forks them, and when that parent is replaced."""

from __future__ import annotations

import os
import random
from collections.abc import Mapping, Sequence

from perfgate.measure.clock import Clock
from perfgate.measure.runtime import Runtime
from perfgate.measure.trees import Tree
from perfgate.measure.workers import Parent, Worker

# A parent is kept until it has served this many times as long as it took to start.
_PAYBACK = 5
_MOST_PARENTS = 4

Environment = frozenset[tuple[str, str]]


class Pool:
    def __init__(self, runtime: Runtime, clock: Clock) -> None:
        self.runtime = runtime
        self.clock = clock
        self.random = random.Random()
        self.broken_cases: set[tuple[Tree, str]] = set()  # passed over, uncalled, on the way to a test's later cases
        # By trees and test, then by case. They hold on the way to a test's later cases too, or a library's launcher
        # could remember another choice.
        self.pins: dict[tuple[tuple[Tree, ...], str], dict[str, dict[str, str]]] = {}
        self._preload: Sequence[str] = ()
        self._project_modules: Sequence[str] = ()
        self._parents: dict[Environment, Parent] = {}
        self._spares: dict[Environment, list[Parent]] = {}

    def preload(self, modules: Sequence[str], project_modules: Sequence[str]) -> None:
        """Have parents import `modules` from now on, unless that would bring in one of the project's own."""
        if modules or self._preload:
            self.close()
        self._preload, self._project_modules = modules, project_modules

    def on_gpu(self, device: str) -> Pool:
        """A pool of its own, whose workers see only that GPU."""
        other = Pool(self.runtime.on_gpu(device), self.clock)
        other.broken_cases, other.pins = self.broken_cases, self.pins
        other.preload(self._preload, self._project_modules)
        return other

    def retire(self) -> None:
        """Fork no more workers from the present parents."""
        while self._parents:
            self._parents.popitem()[1].close()

    def close(self) -> None:
        self.retire()
        while self._spares:
            for parent in self._spares.popitem()[1]:
                parent.close()

    def begin_round(self) -> None:
        """Sides that cannot share a parent get fresh ones every round: a parent has a bias of its own."""
        worn = any(
            parent.seconds_served > _PAYBACK * max(parent.start_seconds, 0.5) for parent in self._parents.values()
        )
        if worn or len(self._parents) > 1:
            self.retire()

    def parent_for(self, tree: Tree) -> Parent:
        env = self.runtime.parent_environment(tree)
        key = frozenset(env.items())
        if key in self._parents and not self._parents[key].alive:
            self._parents.pop(key).close()
        if key not in self._parents:
            spares = self._spares.setdefault(key, [])
            if not spares:  # importing torch takes seconds, and several cores do it at once in the time of one
                count = min(len(os.sched_getaffinity(0)), _MOST_PARENTS) if "torch" in self._preload else 1
                spares += (Parent(self.runtime, env, self._preload, self._project_modules) for _ in range(count))
                for parent in spares[:-1]:
                    parent.wait_until_ready(self.clock.start_timeout)
            self._parents[key] = spares.pop()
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
        for worker in self._workers.values() if gracefully else ():
            worker.begin_quitting()
        while self._workers:
            self._workers.popitem()[1].close()

    def __enter__(self) -> Crew:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.dismiss(gracefully=kind is None)
