"""`perfgate update-baselines`: from results to committed entries."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

import msgspec

from perfgate.commands.check import check
from perfgate.errors import PerfgateError
from perfgate.judge.fleet import newest_attempts
from perfgate.judge.status import Status, failure_of
from perfgate.model import case_id
from perfgate.model.baseline import Entries, Entry, Measured, read_baselines, write_entries
from perfgate.model.config import MACHINE_NAME, read_config
from perfgate.model.kernels import Signatures, read_signatures, write_signatures
from perfgate.model.metrics import METRICS
from perfgate.model.result import Case, Machine, Result
from perfgate.pipeline.options import Options
from perfgate.progress import Progress
from perfgate.project.git import Repository


@dataclass
class Update:
    results: Sequence[Result]
    status: Status = Status.PASSED
    refusal: str | None = None  # why nothing was written
    written: list[Case] = field(default_factory=list)
    pruned: list[str] = field(default_factory=list)
    unmeasured: list[Case] = field(default_factory=list)  # their entries are left as they were
    files: list[PurePosixPath] = field(default_factory=list)

    @property
    def absorbed(self) -> list[Case]:
        """The slowdowns that committing the new entries accepts."""
        return [case for case in self.written if case.verdict in ("slower", "accepted")]


def update_baselines(
    options: Options | None = None, progress: Progress | None = None, results: Sequence[Result] = ()
) -> Update:
    """Measure, or take `results` from other runners, and rewrite the entries that have changed."""
    options = options or Options()
    repository = Repository.containing(Path(options.folder))
    root = repository.root
    if options.stored or any(result.mode == "stored" for result in results):
        raise PerfgateError("a --stored run has no paired change to record; measure without --stored")
    if options.wishes or any(result.with_arguments for result in results):
        raise PerfgateError(
            "a run with --with or --with-env has not measured the commit as it is; change the pin instead"
        )
    selectors = options.selectors(root, [command.name for command in read_config(root).commands]) if results else []
    update = Update(newest_attempts(results) or [check(replace(options, all=True), progress)])
    if refusal := next(filter(None, map(_refusal, update.results)), None):
        update.status, update.refusal = refusal
        return update

    with repository.locked():
        _rewrite_files(root, update, selectors)
    measured = update.pruned or any(case.metrics for result in update.results for case in result.cases)
    if update.unmeasured or not measured:
        update.status = Status.INCOMPLETE
    return update


def _rewrite_files(root: Path, update: Update, selectors: Sequence[str]) -> None:
    old = read_baselines(root)
    new = {machine: dict(entries) for machine, entries in old.items()}
    signed: dict[str, Signatures] = {}  # by machine, of the cases that ran
    for result in update.results:
        if not result.cases and result.problems:
            update.status = Status.INCOMPLETE
            continue
        machine = _machine_of(result)
        for case in result.cases:
            if case_id.selected(selectors or ["."], case.id):
                _update_entry(update, new.setdefault(machine.name, {}), case, result, machine)
                if case.metrics:
                    signed.setdefault(machine.name, {})[case.id] = case.signatures
    known = {name: read_signatures(root, name) for name in new}
    for name, entries in new.items():
        update.files += write_entries(root, name, old.get(name, {}), entries)
        signatures = {case: own for case, own in (known[name] | signed.get(name, {})).items() if case in entries}
        update.files += write_signatures(root, name, known[name], signatures)


def _refusal(result: Result) -> tuple[Status, str] | None:
    if (result.accuracy and result.accuracy.failed) or any(case.verdict == "wrong" for case in result.cases):
        return Status.FAILED, "accuracy fails, and the speed of a wrong result is no baseline"
    if result.accuracy and not result.accuracy.complete:
        return Status.INCOMPLETE, "the accuracy tests did not all run"
    return None


def _machine_of(result: Result) -> Machine:
    known = result.started and re.fullmatch("[0-9a-f]{40,64}", result.after_commit or "")
    if not (known and result.machine and re.match(MACHINE_NAME, result.machine.name)):
        raise PerfgateError(
            f"the result of runner {result.runner!r} does not say where and what it measured; "
            "pass a file written by `perfgate check --json`"
        )
    return result.machine


def _update_entry(update: Update, entries: Entries, case: Case, result: Result, machine: Machine) -> None:
    if case.edit == "removed" or case.verdict == "removed" or (case.verdict == "skipped" and case.incomplete):
        if entries.pop(case.id, None):
            update.pruned.append(case.id)
    elif "time" not in case.metrics or (case.incomplete and case.verdict not in ("slower", "incomparable")):
        if failure_of(case):
            update.unmeasured.append(case)
    elif (
        case.id not in entries
        or case.new_work
        or case.changed
        or case.verdict not in ("unchanged", "inconclusive", "moved", "accepted")
    ):
        entries[case.id] = _entry(case, result, machine)
        update.written.append(case)


def _entry(case: Case, result: Result, machine: Machine) -> Entry:
    metrics = case.own_metrics or case.metrics
    figures = {name: m.after if METRICS[name].unit == "B" else _rounded(m.after) for name, m in metrics.items()}
    fields: dict[str, object] = {
        "id": case.id,
        **figures,
        "others": {name: figure for name, figure in figures.items() if name not in Entry.__struct_fields__},
        "spread": {name: round(metric.spread, 4) for name, metric in metrics.items() if metric.spread is not None},
        "reference_ratio": None if case.own_metrics else _rounded(case.reference_ratio),
        "accepted": {
            name: round(metric.change or 0, 4)
            for name, metric in case.metrics.items()
            if metric.verdict in ("slower", "accepted")
        },
        "result_change": _rounded(case.result_change, digits=2),
        "costs": case.costs,
        "gained": round(case.change or 0, 4) if case.metrics["time"].verdict == "faster" else None,
        "timer": case.timer,
        "duration": _rounded(case.duration, digits=2),
        "measured": Measured(
            result.started or "",
            result.after_commit or "",
            result.clean,
            machine.hardware(case.timer),
            result.environment,
        ),
    }
    try:
        return msgspec.convert(fields, Entry)
    except msgspec.ValidationError as error:
        raise PerfgateError(f"the result for {case.id} cannot be a baseline: {error}; measure it again") from None


def _rounded(value: float | None, digits: int = 4) -> float | None:
    return None if value is None else float(f"{value:.{digits}g}")
