"""Which of a project's own tests `init` lists under `accuracy`. They are tried first, as a check would run them."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from perfgate.model import case_id, words
from perfgate.model.config import Config
from perfgate.pipeline.context import RunContext
from perfgate.pipeline.options import Options
from perfgate.pipeline.settings import Settings
from perfgate.progress import Progress
from perfgate.project.discovery.inventory import OwnTests
from perfgate.sources.accuracy import AccuracyRun, run_accuracy

BUILD_SECONDS, TEST_SECONDS = 300.0, 120.0


@dataclass
class Chosen:
    paths: list[str] = field(default_factory=list)
    arguments: list[str] = field(default_factory=list)
    passed: int = 0
    to_do: str = ""


def choose_tests(root: Path, config: Config, tests: OwnTests, progress: Progress | None) -> Chosen:
    """`config` is the one that will be written, so far."""
    arguments = [*_ignoring(tests.benchmarks), "--continue-on-collection-errors"]
    paths, unloadable = tests.paths, list[str]()
    while True:  # one folder's conftest.py, as for an optional back end, stops pytest for all
        trial = replace(config, accuracy=paths, accuracy_args=arguments, build_timeout=BUILD_SECONDS)
        run = _tried(root, trial, progress)
        blamed = [path for path in paths if f"conftest '{path}/" in (run.broke_off or "")]
        if not 0 < len(blamed) < len(paths):
            break
        paths, unloadable = [path for path in paths if path not in blamed], [*unloadable, *blamed]
    broken = {*map(case_id.module_of, run.failed), *(f for f in tests.files if f" {f} " in " ".join(run.problems))}
    passed = [test for test in run.passed if case_id.module_of(test) not in broken]
    good = sorted(set(map(case_id.module_of, passed)))
    if run.broke_off or len(run.problems) > len(broken) or not good:
        reasons = [run.broke_off, *run.problems, *(f"{test}: {why}" for test, why in run.failed.items())]
        return not_listed(tests, next(filter(None, reasons), "all are skipped here"))

    chosen, left_out = Chosen(good, passed=len(passed)), sorted([*broken, *tests.benchmarks])
    if sum("::" not in place for place in left_out) <= len(good):  # a folder also takes in the tests that come later
        chosen.paths = [path for path in paths if any(case_id.contains(path, file) for file in good)]
    chosen.arguments = _ignoring([place for place in left_out if case_id.selected(chosen.paths, place)])
    if failing := sorted([*broken, *unloadable]):
        chosen.to_do = f"These do not pass here, so `accuracy` leaves them out: {words.listed(failing)}."
    return chosen


def not_listed(tests: OwnTests, reason: str) -> Chosen:
    return Chosen(to_do=f"List the tests of {words.listed(tests.paths)} under `accuracy`. They are left out: {reason}")


def _ignoring(places: Sequence[str]) -> list[str]:
    return [f"--{'deselect' if '::' in place else 'ignore'}={place}" for place in places]


def _tried(root: Path, config: Config, progress: Progress | None) -> AccuracyRun:
    context, run = RunContext(Options(folder=root), progress), AccuracyRun()
    context.config = config
    with context.open() as tree:
        if failure := context.build(tree):
            return AccuracyRun(broke_off=f"the project {failure}")
        context.lock_gpus()
        context.progress.stage(f"Trying the project's tests, for at most {TEST_SECONDS:g} s")
        end = time.monotonic() + TEST_SECONDS
        for arguments in Settings(tree, None, context.runner).accuracy_runs():
            left = end - time.monotonic()
            run_accuracy(context.runtime, tree, arguments, context.gpus.ids, left, run, limits_all=True)
        if time.monotonic() >= end:
            run.broke_off = f"together they take over {TEST_SECONDS:g} s, so choose the quick ones."
    return run
