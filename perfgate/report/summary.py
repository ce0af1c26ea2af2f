"""Merging runners' results into what a report says. No verdict changes here."""

from __future__ import annotations

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from perfgate.judge.status import Status, emptiness, failure_of, status_of
from perfgate.judge.verdicts import SEVERITY
from perfgate.model import warnings, words
from perfgate.model.metrics import METERS
from perfgate.model.redaction import redacted
from perfgate.model.result import Case, FailedTest, KernelChange, Result
from perfgate.model.warnings import RunWarning
from perfgate.report import units, upgrades
from perfgate.report.causes import explaining_kernels
from perfgate.report.means import Means
from perfgate.report.names import short_name
from perfgate.report.rows import Row, shown_verdict
from perfgate.report.shared_causes import SharedCause, shared_causes

_COUNT_ORDER: list[str] = [*SEVERITY[:4], "faster", *(verdict for verdict in SEVERITY[4:] if verdict != "faster")]
_COUNT_ORDER += ["same kernels", "same code"]
_ACCEPTED = {True: " (accepted)", False: ""}
_MOST_TESTS = 3
_SLOW_FIRST_CALL = 0.1  # seconds beyond a warm call: something was compiled


@dataclass(frozen=True)
class Links:
    """What the workflow knows. None of it comes from a result."""

    run: str = ""  # the URL of the run that holds the results
    page: str = ""
    label: str = ""  # accepts a commit's slowdowns


class Summary:
    def __init__(self, results: Sequence[Result], expected: Iterable[str] = (), links: Links | None = None) -> None:
        self.results = results = redacted(results)  # every report of a result is made from this
        self.links = links or Links()
        self.missing = sorted(set(expected) - {result.runner for result in results})
        self.status = status_of(results, self.missing)
        self.several = len(results) + len(self.missing) > 1
        self.rows = [Row(case, result) for result in results for case in result.cases]
        names = [short_name(row.case.id) for row in self.rows]
        uses = Counter(name for name, _ in {(name, row.case.id) for name, row in zip(names, self.rows, strict=True)})
        for name, row in zip(names, self.rows, strict=True):
            row.label = name if uses[name] == 1 else row.case.id
        self.notable = sorted((row for row in self.rows if row.needs_attention), key=lambda row: row.rank)

    @property
    def headline(self) -> str:
        idle = all(result.idle for result in self.results) and next((result.idle for result in self.results), "")
        parts = [counts(row.case for row in self.rows) or idle or "nothing measured"]
        if self.several:
            parts[0] += f" on {words.count(len(self.results), 'runner')}"
        if self.missing:
            parts.append(f"{words.count(len(self.missing), 'runner')} missing")
        if changed := sum(bool(row.case.changed) for row in self.rows):
            parts.append(f"{words.count(changed, 'result')} changed")
        return " · ".join([*parts, *filter(None, [accuracy(self.results)])])

    @property
    def verdict(self) -> str:
        if self.status is Status.PASSED and self.excused:
            return "Passed, report-only"
        return self.status.name.capitalize()

    @property
    def excused(self) -> bool:
        """Something failed that the configuration does not let fail the gate."""
        return any(
            any((case.report_only and failure_of(case)) or case.waived for case in result.cases)
            or any(problem.report_only for problem in result.problems)
            or bool(result.accuracy and result.accuracy.failed and result.accuracy.report_only)
            for result in self.results
        )

    def _on(self, result: Result, text: str) -> str:
        return f"{result.job_name}: {text}" if self.several else text

    @property
    def problems(self) -> list[str]:
        found = [f"Runner {name} sent no result; see its job's log, and run it again." for name in self.missing]
        for result in self.results:
            messages = [problem.message for problem in result.problems]
            if not messages and (reason := emptiness(result)) and not any(map(failure_of, result.cases)):
                messages.append(f"{reason} Such a run never passes.")
            if result.accuracy:
                messages += _failed_tests(result.accuracy.failures)
            found += (self._on(result, message) for message in messages)
        return found

    @property
    def absences(self) -> list[str]:
        """Cases that a compared file has lost. Nothing tells a crash from a removal there."""
        found = []
        for result in self.results:
            lost = [case for case in result.cases if case.verdict == "removed"]
            if lost and result.origin == "files":
                names = words.listed([case.id for case in lost])
                text = f"The after side lacks {words.count(len(lost), 'case')}: {names}. A crash looks just like this"
                remedy = "" if lost[0].incomplete else "; `--require-all` makes such a run incomplete"
                found.append(self._on(result, f"{text}{remedy}."))
        return found

    @property
    def changed(self) -> list[str]:
        """Results that differ from the before side's."""
        found = (row for row in self.rows if row.case.changed)
        return [
            self._on(row.result, f"{row.label}: {row.case.changed}{_ACCEPTED[row.case.change_accepted]}")
            for row in found
        ]

    @property
    def tests(self) -> list[str]:
        """One of each name."""
        return list({row.test.partition("\n")[0]: row.test for row in self.notable if row.test}.values())[:_MOST_TESTS]

    @property
    def old_mismatches(self) -> list[str]:
        found = (row for row in self.rows if row.case.old_mismatch)
        return [self._on(row.result, f"{row.label}: {row.case.old_mismatch.splitlines()[0]}") for row in found]

    @property
    def loosened(self) -> list[str]:
        """What the change does to its own gate."""
        found = list(dict.fromkeys(item for result in self.results for item in result.loosened))
        for edit, remark in (("removed", ""), ("edited", ", so the old versions also ran on the new code")):
            labels = list(dict.fromkeys(r.label for r in self.rows if r.case.edit == edit and r.result.mode == "base"))
            if labels:
                found.append(f"benchmarks {edit}{remark}: {words.listed(labels)}")
        return found

    @property
    def warnings(self) -> list[str]:
        found = [self._on(result, warning) for result in self.results for warning in result.warnings]
        found += warnings.sentences(self._warnings_of_cases())
        for result in self.results:
            found += [self._on(result, sentence) for sentence in warnings.sentences(_warnings_of_costs(result))]
        return found

    def _warnings_of_cases(self) -> Iterator[RunWarning]:
        if unchecked := [row.case for row in self.rows if _may_be_wrong_unseen(row.case)]:
            yield warnings.ResultsUnchecked(len(unchecked), any(map(_could_take_a_reference, unchecked)))
        if by_events := sum(row.case.timer == "events" for row in self.rows):
            yield warnings.TimedByCudaEvents(by_events)
        if neutral := sum(row.case.timer == "neutral" for row in self.rows):
            yield warnings.TimedByNeutralEvents(neutral)
        if tuned := [row.label for row in self.notable if row.case.tuning]:
            yield warnings.TuningsDiffer(tuned)

    @cached_property
    def causes(self) -> list[SharedCause]:
        """Worst first."""
        return shared_causes(self.notable)

    @property
    def diffs(self) -> list[KernelChange]:
        """One for each kernel that a cause's worst case names."""
        found: dict[str, KernelChange] = {}
        for cause in self.causes:
            for change in explaining_kernels(cause.rows[0].case):
                found.setdefault(change.name, change)
        return [change for change in found.values() if change.diff]

    @cached_property
    def means(self) -> Means:
        return Means(self.rows)

    @property
    def commands(self) -> dict[str, str]:
        """How to reproduce the worst failure, and how to accept the slowdowns."""
        failing = [row for row in self.notable if failure_of(row.case) and row.case.verdict != "removed"]
        if not failing:
            return {}
        commands = {}
        worst = failing[0].result
        if worst.origin == "commits":
            commands["Reproduce"] = _command("check", worst, [failing[0].case.id])
        elif worst.compare_arguments:
            commands["Compare again"] = shlex.join(["perfgate", "compare", *worst.compare_arguments])
        measured = [row for row in failing if row.result.origin == "commits" and not row.result.with_arguments]
        if slower := [row for row in measured if row.case.verdict == "slower" or row.case.changed]:
            same_runner = [row.case.id for row in slower if row.result is slower[0].result]
            modules = sorted({case.partition("::")[0] for case in same_runner})
            selection = same_runner if len(same_runner) <= 2 else modules if len(modules) <= 3 else []
            commands["Intended? Commit the result of"] = (
                shlex.join(["perfgate", "update-baselines", "--from", self.links.run])
                if self.links.run
                else _command("update-baselines", slower[0].result, selection)
            )
        return commands


def legend(rows: Sequence[Row], with_errors: bool = True) -> list[str]:
    """How to read the figures, as far as these rows have them."""
    brackets = {row.certainty(row.time) for row in rows}
    applies = {
        "In brackets is the change's 95% interval.": any(" to " in text for text in brackets),
        "An allowance is how far a time may lie from its stored number.": any("allowance" in text for text in brackets),
        "GPU times are device times.": any(METERS[row.case.timer].on_device and row.after for row in rows),
        "GB/s counts the bytes that each benchmark declares.": any(row.case.bytes and row.after for row in rows),
        "A copy is one of as many bytes, timed on this machine.": any(
            row.case.bound == "copy" and row.share_of_limit for row in rows
        ),
        "Error is against the reference in float64, in epsilons (ε) of the output's dtype.": any(
            row.error if with_errors else row.error_has_moved for row in rows
        ),
    }
    return [text for text, holds in applies.items() if holds]


def counts(cases: Iterable[Case]) -> str:
    found = Counter(map(shown_verdict, cases))
    return ", ".join(f"{found[verdict]:,} {verdict}" for verdict in _COUNT_ORDER if found[verdict])


def accuracy(results: Iterable[Result]) -> str:
    runs = [result.accuracy for result in results if result.accuracy]
    totals = {name: sum(getattr(run, name) for run in runs) for name in ("failed", "passed", "skipped")}
    shown = [f"{total:,} {name}" for name, total in totals.items() if total or name == "passed"]
    return f"accuracy {', '.join(shown)}" if runs else ""


def runner_facts(result: Result) -> list[str]:
    """What a runner compared, on what, and how long its builds and compiles took."""
    facts = [result.machine.gpu or result.machine.cpu] if result.machine else []
    if result.after_commit:
        after = result.after_commit[:7] + ("" if result.clean else " with uncommitted edits")
        before = {"stored": "stored numbers", "baselines": "baselines"}.get(result.mode or "", "")
        before = " at ".join(filter(None, [before, (result.before_commit or "")[:7]]))
        if result.mode == "base" and result.before_commit == result.after_commit and not result.clean:
            after = "uncommitted edits"
        facts.append(f"{before} → {after}" if before else after)
    if result.upgrades:
        facts.append(upgrades.named(result.upgrades, result.cases))
    compiled = [c for c in result.cases if compiles(c)]
    first_calls = [
        sum(filter(None, (getattr(c, f"first_call_{side}") for c in compiled))) for side in ("before", "after")
    ]
    for name, sides in {"build": [result.build_before, result.build_after], "first calls": first_calls}.items():
        if any(sides):
            facts.append(f"{name} {' → '.join(units.seconds(side) for side in sides if side)}")
            if name == "build" and result.build_cached:
                facts[-1] += " (the base's from the cache)"
    explored = [case.neighbours for case in result.cases if case.neighbours]
    if tried := sum(one.tried for one in explored):
        untried = sum(one.untried for one in explored)
        facts.append(f"{words.count(tried, 'neighbour')} tried, {sum(one.valid for one in explored):,} valid")
        facts[-1] += f", {untried:,} left for lack of time" * bool(untried)
    if result.seconds is not None:
        facts.append(f"took {result.seconds:,.{int(result.seconds < 2)}f} s")
    return facts


def compiles(case: Case) -> bool:
    """Whether its first call does much more than the later ones."""
    if not (case.first_call_before or case.first_call_after) or "time" not in case.metrics:
        return False
    first = max(case.first_call_before or 0, case.first_call_after or 0)
    return first - 3 * max(case.metrics["time"].before or 0, case.metrics["time"].after or 0) > _SLOW_FIRST_CALL


def _may_be_wrong_unseen(case: Case) -> bool:
    """A change cannot have broken a case whose code is the same."""
    return not (case.checked or case.code == "same" or case.changed or case.verdict == "wrong")


def _could_take_a_reference(case: Case) -> bool:
    has_one = case.error_after is not None or (case.reference_ratio and not case.references)
    return bool(re.search(r"\.py::(\w+::)*test", case.id)) and not (case.from_helper or has_one)


def _command(name: str, result: Result, selection: Sequence[str]) -> str:
    against = []
    if result.mode == "base" and result.before_commit:
        against = ["--base", result.before_commit[:10]]
    elif result.mode == "stored" and name == "check":
        against = ["--stored"]
    named = bool(selection) and all("::" in item for item in selection)
    level = ["--level", result.level] if result.level != "core" and not named else []
    dashes = ["--"] if any(item.startswith("-") for item in selection) else []
    return shlex.join(["perfgate", name, *against, *result.with_arguments, *level, *dashes, *selection])


def _warnings_of_costs(result: Result) -> Iterator[RunWarning]:
    if imports := result.import_time:
        yield warnings.ImportTimeChanged(units.seconds(imports.before), units.seconds(imports.after))
    if files := [(time.file, units.seconds(time.before), units.seconds(time.after)) for time in result.compile_times]:
        yield warnings.CompileTimesChanged(files)


def _failed_tests(failures: Sequence[FailedTest]) -> list[str]:
    """One message for those that fail alike."""
    by_message: dict[str, list[str]] = {}
    for test in failures:
        by_message.setdefault(test.message, []).append(test.id)
    return [
        f"Accuracy test {first} failed{f', as did {words.listed(others, 2)}' if others else ''}:\n{message}"
        for message, (first, *others) in by_message.items()
    ]
