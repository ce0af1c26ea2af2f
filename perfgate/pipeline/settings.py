"""The two sides' settings: the stricter of them holds, and whatever the change relaxes is listed."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence

from perfgate.host.trees import Tree
from perfgate.judge import policy
from perfgate.judge.policy import Limits
from perfgate.model import case_id
from perfgate.model.evidence import SurveyedCase
from perfgate.project.configuration import benchmark_paths
from perfgate.project.discovery.harnesses import asv_folders, listed_scripts
from perfgate.project.discovery.subprojects import project_of


class Settings:
    """`base` is the tree whose settings bind as well, if there is one. `threshold` replaces every case's."""

    def __init__(self, after: Tree, base: Tree | None, runner: str, threshold: float | None = None) -> None:
        self._after, self._base, self._runner, self._threshold = after, base, runner, threshold
        self._by_case: Counter[str] = Counter()
        self._example: dict[str, str] = {}

    def _sides(
        self, case: str | None, before: SurveyedCase | None, after: SurveyedCase | None
    ) -> tuple[Limits, Limits]:
        new = policy.limits_for(self._after.config, self._runner, case, self._own_threshold(after))
        if self._base is None:
            return new, new
        own = before or after  # a new case brings its own threshold
        return policy.limits_for(self._base.config, self._runner, case, self._own_threshold(own)), new

    def _own_threshold(self, found: SurveyedCase | None) -> float | None:
        return self._threshold or (found.threshold if found else None)

    def run_limits(self) -> Limits:
        return policy.stricter(*self._sides(None, None, None))

    def case_limits(self, case: str, before: SurveyedCase | None, after: SurveyedCase | None) -> Limits:
        sides = self._sides(case, before, after or before)
        for change in set(policy.loosenings(*sides)) - set(policy.loosenings(*self._sides(None, None, None))):
            self._by_case[change] += 1
            self._example.setdefault(change, case)
        return policy.stricter(*sides)

    def accuracy_runs(self, only: Sequence[str] | None = None) -> list[list[str]]:
        """The pytest arguments of each accuracy run: both sides' tests, under each side's options, by project."""
        configs = [tree.config for tree in (self._after, self._base) if tree and (tree.config.accuracy or only)]
        runs: dict[tuple[tuple[str, ...], str], dict[str, None]] = {}
        for config in configs:
            for path in config.accuracy if only is None else only:
                if config is self._after.config or (self._after.root / case_id.module_of(path)).exists():
                    run = tuple(config.accuracy_args), project_of(self._after, path)
                    runs.setdefault(run, {})[f"./{path}"] = None
        return [[*arguments, *paths] for (arguments, _), paths in runs.items()]

    def _scripts_still_there(self, tree: Tree) -> list[str]:
        return [shlex.join(command) for command in listed_scripts(tree).values() if command[0] in self._after.files]

    def loosened(self) -> Iterator[str]:
        """Call after `case_limits` has seen every case."""
        if self._base is None:
            return
        if not self._base.configured and (waived := sorted(Limits().fail_on - self.run_limits().fail_on)):
            yield f"this change adopts the gate as report-only: nothing fails it for being {' or '.join(waived)}"
        for change in policy.loosenings(*self._sides(None, None, None)):
            yield f"{change}; the stricter setting holds for this check"
        for change, count in sorted(self._by_case.items()):
            others = f" and {count - 1} more" if count > 1 else ""
            yield f"{change} for {self._example[change]}{others}; the stricter setting holds for this check"

        old, new = self._base.config, self._after.config
        paths = benchmark_paths(self._after)
        lists = {
            "benchmarks": (old.benchmarks, paths),
            "asv": ([path for path in asv_folders(self._base) if path in benchmark_paths(self._base)], paths),
            "scripts": (self._scripts_still_there(self._base), self._scripts_still_there(self._after)),
            "helpers": ([helper.function for helper in old.helpers], [helper.function for helper in new.helpers]),
            "accuracy": (old.accuracy, new.accuracy),
        }
        for key, (earlier, now) in lists.items():
            if dropped := [path for path in earlier or () if not case_id.selected(now, path)]:
                yield f"`{key}` drops {', '.join(dropped)}; what still exists of it runs for this check"
        changed = set(old.references) ^ set(new.references)
        if laxer := sorted(pattern for pattern in changed if pattern.startswith("!") == (pattern in old.references)):
            yield f"`references` changes in {', '.join(laxer)}; those cases are still gated in this check"
        if added := [pattern for pattern in new.unprobed if pattern not in old.unprobed]:
            yield f"`unprobed` gains {', '.join(added)}; those cases are still probed in this check"
        if added := [p for p in new.without_neighbours if {p, "*"}.isdisjoint(old.without_neighbours)]:
            yield f"`neighbours` leaves out {', '.join(added)}; those cases still get theirs in this check"
        gone = [f for f in self._base.files.keys() - self._after.files.keys() if case_id.selected(old.accuracy, f)]
        if gone:
            yield f"accuracy files removed: {', '.join(sorted(gone))}"
        current = {command.name: command for command in new.commands}
        for command in old.commands:
            if current.get(command.name, command) != command:
                yield f"the command `{command.name}` is edited; where it still works, the old one runs on both sides"
        for key in (
            "baselines",
            "data",
            "environment",
            "benchmark_args",
            "accuracy_args",
            "env",
            "external",
            "python_path",
            "gpu_timer",
            "machine",
        ):
            if getattr(old, key) != getattr(new, key):
                yield f"`{key}` changed from {getattr(old, key)} to {getattr(new, key)}"
