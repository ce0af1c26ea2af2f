"""Running the configured accuracy tests on the after side."""

from __future__ import annotations

import contextlib
import json
import os
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from perfgate.host import process
from perfgate.host.clock import Clock
from perfgate.host.trees import Tree
from perfgate.model.config import CONFIG_FILE
from perfgate.model.result import Accuracy, FailedTest
from perfgate.sources.runtime import Runtime, session_arguments

_MOST_CPU_WORKERS = 8
_KEPT_FAILURES = 50
_COLLECTED_UNALIKE, _SERIALLY = "Different tests were collected between", ["-n", "0"]
# Unlike `-m pytest`, this keeps the current folder from shadowing the worker or what `build` installed.
_PYTEST = "import sys; sys.path[:] = filter(None, sys.path); import pytest; sys.exit(pytest.main())"


@dataclass
class AccuracyRun:
    """The outcomes of one or more pytest runs. A test's worst outcome stands."""

    passed: set[str] = field(default_factory=set)
    skipped: set[str] = field(default_factory=set)
    failed: dict[str, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)  # reasons why the tests did not all run
    elsewhere: bool = False  # other shards have some of them
    spread: bool = False  # over several processes
    broke_off: str = ""  # why a run ended before its tests did

    @property
    def never_ran(self) -> set[str]:
        return self.skipped - self.passed - set(self.failed)

    def summary(self) -> Accuracy:
        failures = [FailedTest(test, message) for test, message in sorted(self.failed.items())[:_KEPT_FAILURES]]
        passed = self.passed - set(self.failed)
        return Accuracy(len(passed), len(self.failed), len(self.never_ran), failures, complete=not self.problems)


def run_accuracy(
    runtime: Runtime,
    tree: Tree,
    arguments: Sequence[str],
    gpus: Sequence[str],
    timeout: float,
    run: AccuracyRun,
    part: tuple[int, int] = (1, 1),
    only: Collection[str] | None = None,
    limits_all: bool = False,
) -> None:
    """Add one pytest run's outcomes to `run`. `timeout` limits each test, or else all. `only` are tests or files."""
    records = runtime.scratch.fresh("accuracy")
    records.touch()
    env = runtime.environment(tree, cache=runtime.scratch.fresh("caches"))  # tests compile and tune in a crowd
    env |= {"PERFGATE_ACCURACY_LOG": str(records), "PERFGATE_ACCURACY_GPUS": " ".join(gpus)}
    env["PERFGATE_ACCURACY_SHARD"] = "{} {}".format(*part)
    if only is not None:
        (listing := runtime.scratch.fresh("accuracy")).write_text(json.dumps(sorted(only)))
        env["PERFGATE_ACCURACY_ONLY"] = str(listing)
    command = [runtime.python, "-c", _PYTEST, "-p", "perfgate.worker.plugin", "-p", "perfgate.worker.runtime.accuracy"]
    if runtime.has_xdist and not any(argument.endswith("no:xdist") for argument in arguments):
        workers = len(gpus) or min(len(os.sched_getaffinity(0)), _MOST_CPU_WORKERS)
        command += ["-p", "xdist", "-n", str(workers)]  # ahead of the project's arguments, so that those win
    command += [*arguments, "--maxfail=0", "--tb=short", *session_arguments(tree, runtime.scratch.fresh("sessions"))]

    size, collected_by = 0, time.monotonic() + Clock.start_timeout

    def progressed() -> bool:
        nonlocal size
        size, previous = records.stat().st_size, size
        return not limits_all and (size > previous or (not size and time.monotonic() < collected_by))

    with contextlib.closing(process.Log(runtime.scratch.fresh("logs"))) as log:
        status = process.run(command, tree.root, env, log, timeout, progressed)
        unfinished, problems = _read(records, runtime, run)
        if _COLLECTED_UNALIKE in log.text() and arguments[-2:] != _SERIALLY:  # so no test has run
            run_accuracy(runtime, tree, [*arguments, *_SERIALLY], gpus, timeout, run, part, only, limits_all)
            return
        breaks = []
        if status is None:
            breaks.append(
                f"The accuracy tests timed out after {timeout:g} s in {', '.join(unfinished) or 'collection'}; "
                f"fix the hang, or raise `timeout` in {CONFIG_FILE}."
            )
        elif unfinished:
            breaks += [
                f"Accuracy test {test} crashed its process; run it under pytest to debug it." for test in unfinished
            ]
        elif status == 5 and run.elsewhere:
            pass
        elif status == 5:
            problems.append(f"The `accuracy` paths in {CONFIG_FILE} hold no test; correct them or `accuracy_args`.")
        elif status and not problems and not (status == 1 and run.failed):
            breaks.append(f"pytest {process.describe_exit(status)} on the accuracy tests:\n{log.tail()}")
    if breaks:
        run.broke_off = runtime.scratch.readable(breaks[0])
    problems += breaks
    run.problems += [runtime.scratch.readable(problem) for problem in problems if problem not in run.problems]


def _read(records: Path, runtime: Runtime, run: AccuracyRun) -> tuple[list[str], list[str]]:
    """Returns the tests that began and never ended, and other problems."""
    unfinished: set[str] = set()
    problems: dict[str, None] = {}
    for line in records.read_text().split("\n")[:-1]:
        record = json.loads(line)
        test, outcome, message = record["id"], record["outcome"], runtime.scratch.readable(record["message"])
        unfinished.discard(test)
        if outcome == "started":
            unfinished.add(test)
        elif outcome == "failed":
            run.failed.setdefault(test, message)
        elif outcome == "uncollected":
            problems[f"Accuracy tests in {test} cannot be collected: {message}"] = None
        elif outcome == "elsewhere":
            run.elsewhere = True
        elif outcome == "spread":
            run.spread = True
        elif outcome == "foreign":
            problems[f"The accuracy run does not test its own code: {message}"] = None
        else:
            (run.passed if outcome == "passed" else run.skipped).add(test)
    return sorted(unfinished), list(problems)
