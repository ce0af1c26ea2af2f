"""The first visit to a tree: find its cases, check each result, and see whose code ran. Nothing here is timed."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, cast

from perfgate.importers.reading import Reading
from perfgate.measure.clock import OutOfTime
from perfgate.measure.pool import Crew, Pool
from perfgate.measure.trees import Tree
from perfgate.measure.workers import Worker, WorkerError
from perfgate.model import case_id
from perfgate.model.config import Command
from perfgate.model.result import Timer
from perfgate.progress import Progress
from perfgate.worker.channel import Message

Outcome = Literal["ok", "wrong", "error", "skipped", "unreached"]


@dataclass
class Found:
    """One case, as one tree ran it."""

    id: str
    test: str
    outcome: Outcome
    message: str = ""
    parameters: str = ""
    checked: bool = True
    has_reference: bool = False
    threshold: float | None = None
    bytes: float | None = None
    flops: float | None = None
    items: float | None = None
    timer: Timer = "wall"
    memory: float | None = None
    result_on_gpu: bool = False
    first_call: float | None = None
    device: str | None = None
    tuned: dict[str, list[str]] = field(default_factory=dict)  # each autotuned kernel's configuration and digest
    program: Command | None = None
    reading: Reading | None = None  # the program's first
    group: str = ""
    extra: dict[str, str] = field(default_factory=dict)


@dataclass
class Survey:
    tree: Tree
    failure: str | None = None  # nothing in this tree can be trusted or run
    tests: dict[str, str] = field(default_factory=dict)  # all that use `perf`, with their parameters
    lines: dict[str, int | None] = field(default_factory=dict)  # of each test
    selected: list[str] = field(default_factory=list)
    broken_modules: dict[str, str] = field(default_factory=dict)
    skipped_modules: dict[str, str] = field(default_factory=dict)
    cases: dict[str, Found] = field(default_factory=dict)
    # Tests that did not run to their end, and so may have more cases than were seen.
    cut_short: dict[str, Found] = field(default_factory=dict)
    own_files: dict[str, str] = field(default_factory=dict)  # each with its top-level module
    versions: dict[str, str] = field(default_factory=dict)
    shareable: dict[str, str] = field(default_factory=dict)  # libraries that a parent may import for it

    def find(self, case: str, test: str | None = None) -> Found | None:
        """The case; or, if something kept it from being seen, a stand-in that says what; or None if there is none."""
        if case in self.cases:
            return self.cases[case]
        test = test or case
        if self.failure:
            return Found(case, test, "error", f"the {self.tree.side} side cannot be run")
        for stopped, why in self.cut_short.items():
            if case == stopped or case.startswith(f"{stopped}::"):
                return Found(case, stopped, "error" if why.outcome == "wrong" else why.outcome, why.message)
        for module, message in self.broken_modules.items():
            if case_id.contains(module or ".", case):
                return Found(case, test, "error", f"{module} cannot be collected: {message}")
        for module, message in self.skipped_modules.items():
            if case_id.contains(module or ".", case):
                return Found(case, test, "skipped", message)
        return None


class Surveyor:
    """Fills a Survey in two steps, because which tests run depends on what the other side collects too."""

    def __init__(self, pool: Pool, tree: Tree, paths: Sequence[str], filters: Sequence[str], gpu_timer: str) -> None:
        self.survey = Survey(tree)
        self._pool = pool
        self._gpu_timer = gpu_timer
        present = sorted({path for path in map(case_id.module_of, paths) if (tree.root / path).exists()})
        self._crew = Crew(pool, {tree: [*filters, *(f"./{path}" for path in present)]}) if present else None

    def start(self) -> None:
        """Begin collecting in the background."""
        if self._crew:
            with contextlib.suppress(WorkerError):  # `collect` meets it again
                self._crew.start()

    def collect(self) -> None:
        survey = self.survey
        if not self._crew or survey.tests or survey.failure:
            return
        try:
            [worker] = self._crew.ready()
            listing = worker.ask("list")
            survey.tests = {test["id"]: test["parameters"] for test in listing["tests"]}
            survey.lines = {test["id"]: test["line"] for test in listing["tests"]}
            survey.selected = [test["id"] for test in listing["tests"] if test["selected"]]
            for module in listing["uncollected"]:
                kept = survey.skipped_modules if module["skipped"] else survey.broken_modules
                kept[module["id"]] = worker.readable(module["message"])
            self._verify(worker)
        except WorkerError as error:
            survey.failure = f"does not collect: {error}"
        except OutOfTime:
            survey.failure = "was not collected before the time budget ran out; raise --budget"

    def run(self, tests: Iterable[str], wanted: Callable[[str], bool], progress: Progress) -> None:
        """Run the tests, and check those of their cases that are wanted."""
        for test in tests:
            if self._crew and not self.survey.failure and test in self.survey.tests:
                try:
                    self._pool.clock.check()
                    while not self._run_test(self._crew, test, wanted):
                        pass
                except OutOfTime:
                    self.survey.cut_short[test] = Found(test, test, "unreached")
                    self._crew.dismiss(gracefully=False)
            progress.advance()

    def close(self, gracefully: bool = False) -> None:
        if self._crew:
            self._crew.dismiss(gracefully)

    def _run_test(self, crew: Crew, test: str, wanted: Callable[[str], bool]) -> bool:
        """Returns False if one of several named cases killed the worker, and the rest deserve another try."""
        survey, broken = self.survey, self._pool.broken_cases
        current = last = None
        healthy = True
        try:
            [worker] = crew.ready()
            reply = worker.ask("run", test=test)
            while reply["event"] == "case":
                current = case_id.join(test, reply["name"])
                last = None
                if wanted(current) and current not in survey.cases:
                    last, reply = self._check(worker, test, reply)
                    if last.outcome == "error":
                        broken.add((survey.tree, current))
                        healthy = False
                if reply.get("event") != "done":
                    reply = worker.ask("proceed", call=(survey.tree, current) not in broken)
            if last and "labels" in reply:
                last.group, last.extra = reply["labels"]["group"], reply["labels"]["extra"]
            self._record_ending(test, reply["outcome"], reply["message"], last, called=current is not None)
            self._verify(worker)
            if not healthy or reply["outcome"] == "error":  # a failed GPU call can spoil the whole context
                crew.dismiss(gracefully=False)
        except WorkerError as error:
            crew.dismiss(gracefully=False)
            if current is None or last is not None or (survey.tree, current) in broken:
                self._record_ending(test, "error", str(error), last, called=current is not None)
                return True
            broken.add((survey.tree, current))
            if wanted(current):
                survey.cases[current] = Found(current, test, "error", str(error))
            return current == test
        return True

    def _check(self, worker: Worker, test: str, description: Message) -> tuple[Found, Message]:
        case = case_id.join(test, description["name"])
        details = {key: value for key, value in description.items() if key not in ("event", "name")}
        found = Found(case, test, "ok", parameters=self.survey.tests[test], **details)
        reply = worker.ask("check", first=True)
        if "event" not in reply:
            found.first_call, found.tuned = reply["seconds"], reply["tuned"]
            if reply["mismatch"]:
                found.outcome, found.message = "wrong", worker.readable(reply["mismatch"])
            else:
                reply = worker.ask("inspect", gpu_timer=self._gpu_timer)
                found.timer, found.memory = reply.get("timer", "wall"), reply.get("memory")
                found.result_on_gpu, found.device = reply.get("result_on_gpu", False), reply.get("device")
        if "event" in reply:
            found.outcome, found.message = reply["outcome"], reply["message"]
        self.survey.cases[case] = found
        return found, reply

    def _record_ending(self, test: str, outcome: str, message: str, last: Found | None, called: bool) -> None:
        if outcome == "passed" and called:
            return
        if outcome == "passed":
            outcome, message = (
                "error",
                "the test takes the `perf` fixture and never calls it; call it, or skip the test",
            )
        ending = self.survey.cut_short[test] = Found(test, test, cast(Outcome, outcome), message)
        if outcome == "skipped" or not called or (last and last.outcome != "ok"):
            return
        if last and (outcome == "wrong" or last.id == test):
            last.outcome, last.message = ending.outcome, message
        else:
            self.survey.cases.setdefault(test, ending)

    def _verify(self, worker: Worker) -> None:
        survey, facts = self.survey, worker.ask("verify")
        if facts["foreign"]:
            survey.failure = f"does not run its own code: {worker.readable(facts['foreign'])}"
            survey.cases.clear()
        survey.own_files.update(facts["own_files"])
        survey.versions |= facts["versions"]
        survey.shareable = facts["shareable"]
