"""`perfgate compare`: a result from two files, perfgate's own or another tool's."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from pathlib import Path

import msgspec

from perfgate.errors import PerfgateError
from perfgate.importers.formats import parse_readings
from perfgate.judge import unpaired
from perfgate.judge.policy import limits_for
from perfgate.judge.status import under
from perfgate.judge.verdicts import looks_much_slower, skipped_now
from perfgate.model.config import Config, Layout, read_config
from perfgate.model.files import read_text
from perfgate.model.reading import Reading
from perfgate.model.result import Case, Metric, Result, new_result
from perfgate.project.git import Repository


def compare(
    before: Path | str,
    after: Path | str,
    threshold: float | None = None,
    runner: str | None = None,
    layout: Layout | None = None,
) -> Result:
    """`threshold` and `layout` replace the configuration's."""
    config, given = _config(), layout or Layout()
    layout = Layout(given.format, given.csv or config.csv, given.better or config.better)
    old, new = (parse_readings(read_text(Path(file)), str(file), layout) for file in (before, after))
    if old.format != new.format:
        raise PerfgateError(f"{before} is from {old.format} and {after} from {new.format}; compare files of one tool")

    result = new_result(runner or new.format)
    config = msgspec.structs.replace(config, threshold=config.threshold or unpaired.THRESHOLD)
    for name in new.by_id | old.by_id:
        limits = limits_for(config, result.runner, name, threshold)
        try:
            case = _case(name, old.by_id.get(name), new.by_id.get(name), limits.threshold)
        except PerfgateError as error:
            raise PerfgateError(f"{after}: {error}") from None
        result.cases.append(under(case, limits.fail_on))
    usual = limits_for(config, result.runner, None, threshold).threshold
    result.warnings.append(
        f"These two {new.format} files were not measured in turns, so the verdicts rest on weaker evidence: "
        f"a change in the machine looks like one in the code. The threshold is {usual * 100:g}%."
    )
    if zeros := [case.id for case in result.cases if case.notes == [_BOTH_ZERO]]:
        result.warnings.append(f"Zero in both files: {', '.join(zeros[:5])}{', and more' * (len(zeros) > 5)}.")
    return result


_BOTH_ZERO = "it is zero in both files"


def _config() -> Config:
    root = Path.cwd()
    with contextlib.suppress(PerfgateError):  # files can be compared anywhere
        root = Repository.containing(root).root
    return read_config(root)


def _case(name: str, before: Reading | None, after: Reading | None, threshold: float) -> Case:
    if after is None:
        return Case(name, "removed", None)
    if after.outcome == "skipped":
        ran = before is not None and before.outcome == "ok"
        return Case(name, "skipped", None, message=skipped_now(after.message) if ran else after.message, incomplete=ran)
    if (
        before
        and after.unit
        and before.unit == after.unit
        and before.value == after.value == 0
        and after.better != "bigger"
    ):
        return Case(name, "unchanged", 0.0, notes=[_BOTH_ZERO])  # a count, such as of leaked bytes
    for side, reading in (("after", after), ("before", before)):
        if reading and reading.outcome == "wrong" and side == "after":
            return Case(name, "wrong", None, message=reading.message)
        if reading and (reading.outcome == "error" or (reading.outcome == "ok" and reading.fault)):
            return Case(name, "error", None, message=f"{side} side: {reading.message or reading.fault}")

    case = Case(name, "new", None, unit=after.unit, bigger_is_better=after.better == "bigger", bytes=after.bytes)
    if after.reference and 1e-30 < after.reference / after.value < 1e30:
        case.reference_ratio = after.reference / after.value
    case.metrics["time"] = Metric("new", after=after.cost(after.value), after_rounds=unpaired.kept_samples(after))
    if before is None or before.outcome == "skipped":
        return case
    if reason := _difference(before, after):
        case.verdict, case.message, case.incomplete = "incomparable", reason, before.unit != after.unit
        return case
    metric = case.metrics["time"] = unpaired.judge_unpaired(replace(before, better=after.better), after, threshold)
    if after.better is None and (abs(metric.change or 0) > threshold or metric.verdict in ("slower", "faster")):
        raise PerfgateError(
            f"{name} went from {before.value:g} to {after.value:g} {after.unit}, and the file does not say which is "
            "better; pass --better smaller or --better bigger"
        )
    case.verdict, case.change = metric.verdict, metric.change
    if looks_much_slower(metric):
        case.incomplete = True
        case.message = f"it looks {metric.change:.1%} worse, and its samples are too noisy to tell; measure it again"
    return case


def _difference(before: Reading, after: Reading) -> str:
    if before.outcome == "wrong":
        return f"the before side's result was wrong: {before.message}"
    if before.unit != after.unit:
        return f"its unit was {before.unit or 's'} and is {after.unit or 's'}"
    if before.version and after.version and before.version != after.version:
        return f"it was measured in another way ({before.version[:24]}, now {after.version[:24]})"
    return ""
