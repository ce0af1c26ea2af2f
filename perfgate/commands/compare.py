"""`perfgate compare`: a result from two files, perfgate's own or another tool's."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from pathlib import Path

import msgspec

from perfgate.commands.compare_cases import has_zero, judge_case
from perfgate.errors import PerfgateError
from perfgate.importers.formats import TABLES
from perfgate.importers.sides import read_files
from perfgate.judge import unpaired
from perfgate.judge.policy import limits_for
from perfgate.judge.status import under
from perfgate.model import words
from perfgate.model.config import Config, Layout, read_config
from perfgate.model.result import Problem, Result, new_result
from perfgate.model.warnings import ColumnsUnused, NotInTurns, RunWarning, ZerosAsCounts, sentences
from perfgate.project.git import Repository


def compare(
    before: Path | str,
    after: Path | str | None = None,
    threshold: float | None = None,
    runner: str | None = None,
    layout: Layout | None = None,
    *,
    require_all: bool = False,
    labels: Sequence[str] = (),
) -> Result:
    """Judge the cases of `after` against those of `before`, which alone may hold `timeit` output of both sides.

    `threshold` and `layout` replace the configuration's. With `require_all`, a case that the after side lacks is
    incomplete. `labels` are those of the two sides in a single file.
    """
    config, given = _config(), layout or Layout()
    layout = Layout(given.format, given.csv or config.csv, given.better or config.better)
    files = read_files(before, after, layout, labels)

    result = new_result(runner or files.format)
    config = msgspec.structs.replace(config, threshold=config.threshold or unpaired.THRESHOLD)
    for name in files.after | files.before:
        limits = limits_for(config, result.runner, name, threshold)
        try:
            case = judge_case(name, files.before.get(name), files.after_reading(name), limits.threshold)
        except PerfgateError as error:
            raise PerfgateError(f"{after}: {error}") from None
        if require_all and case.verdict == "removed":
            case.incomplete, case.message = True, "the after side lacks it, and every case is required"
        result.cases.append(under(case, limits.fail_on))

    usual = limits_for(config, result.runner, None, threshold)
    excused = "incomplete" not in usual.fail_on
    result.problems = [Problem(failure, "incomplete", report_only=excused) for failure in files.failures]
    warnings: list[RunWarning] = [NotInTurns(files.format, usual.threshold)]
    if zeros := [case.id for case in result.cases if has_zero(case)]:
        warnings.append(ZerosAsCounts(zeros))
    if given.csv and files.format not in TABLES:
        warnings.append(ColumnsUnused(files.format))
    result.warnings = sentences(warnings)

    paths = [Path(file) for file in (before, after) if file is not None]
    result.origin = "files"
    if all(path.is_file() and not path.is_relative_to("/dev") for path in paths):
        options = _options(given, threshold=threshold, runner=runner, require_all=require_all, labels=labels)
        names = [f"./{path}" if str(path).startswith("-") else str(path) for path in paths]
        result.compare_arguments = list(map(words.printable, [*names, *options]))
    return result


def _config() -> Config:
    root = Path.cwd()
    with contextlib.suppress(PerfgateError):  # files can be compared anywhere
        root = Repository.containing(root).root
    return read_config(root)


def _options(
    layout: Layout, *, threshold: float | None, runner: str | None, require_all: bool, labels: Sequence[str]
) -> list[str]:
    """As the command line takes them."""
    values = {"--better": layout.better, "--labels": ",".join(labels), "--runner": runner}
    if layout.csv:
        values |= {"--key": ",".join(layout.csv.key), "--value": layout.csv.value, "--unit": layout.csv.unit}
    if threshold is not None:
        values["--threshold"] = f"{threshold * 100:g}%"
    options = [word for flag, value in values.items() if value for word in (flag, value)]
    return [*options, "--require-all"] if require_all else options
