"""Problems and warnings that concern a run as a whole."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterator, Sequence

from perfgate.common.file_kinds import is_compiled_source
from perfgate.engine.trial import Trial
from perfgate.errors import PerfgateError
from perfgate.host.trees import differing_files
from perfgate.model import case_id, warnings, words
from perfgate.model.config import CONFIG_FILE
from perfgate.model.result import Mode
from perfgate.model.warnings import RunWarning
from perfgate.pipeline.comparison import Comparison
from perfgate.pipeline.environments import Environments
from perfgate.pipeline.options import Options
from perfgate.pipeline.sides import Sides
from perfgate.project.discovery import asv
from perfgate.project.discovery.cmake import find_programs
from perfgate.project.discovery.harnesses import asv_files, scripts_lacking_arguments
from perfgate.project.export import is_lfs_pointer
from perfgate.sources.survey import Survey

_MOST_NAMED = 20
_PLACE = re.compile(r" \(at [^()]*\)$")
_LOCK_FILE = re.compile(
    r"(.*/)?((uv|poetry|pdm|pixi|Pipfile)\.lock|pylock[^/]*\.toml|(conda-lock|environment)[^/]*\.ya?ml)"
    r"|(?!docs?/).*(requirements|constraints).*\.(txt|in|lock)"
)


def survey_problems(after: Survey, comparisons: Sequence[Comparison], mode: Mode) -> Iterator[str]:
    if after.failure:
        yield f"The after side {after.failure}"
    by_cause: dict[str, list[str]] = {}
    for module, message in after.broken_modules.items():
        by_cause.setdefault(_PLACE.sub("", message), []).append(module)
    for modules in by_cause.values():
        remedy = "fix it, or take it out of" if len(modules) == 1 else "fix the cause, or take them out of"
        message = after.broken_modules[modules[0]]
        yield f"{words.listed(modules, _MOST_NAMED)} cannot be collected; {remedy} `benchmarks`:\n{message}"
    for before in (comparison.before for comparison in comparisons if comparison.before.failure):
        remedy = "\nJudge by the committed numbers with --stored, or renew them with `perfgate update-baselines`."
        yield f"The before side ({before.tree.commit[:7]}) {before.failure}{remedy if mode == 'baselines' else ''}"


def nothing_selected(after: Survey, options: Options) -> str:
    if after.skipped_modules and not after.tests:
        return f"Every benchmark file was skipped: {'; '.join(sorted(set(after.skipped_modules.values())))}"
    if not after.tests:
        return (
            "No test that uses the `perf` fixture was found, nor one that uses `benchmark` or a timing helper. "
            f"Write one (see docs/benchmarks.md), or list its folder under `benchmarks` in {CONFIG_FILE}, "
            "or a script under `scripts`; files that git ignores are not seen."
        )
    if after.lone_references:
        return f"Every case is a reference, so none is gated; narrow `references` in {CONFIG_FILE}."
    return (
        f"None of the {len(after.tests)} tests that use `perf` was selected, nor any of their cases; "
        f"check the paths, -k, -m and --level (now {options.level})."
    )


def left_out(sides: Sides) -> Iterator[RunWarning]:
    """The benchmarks that the gate has seen and does not gate."""
    after, tree = sides.after, sides.after.tree
    for why in dict.fromkeys(after.untimed.values()):
        yield warnings.NotTimed(why, [test for test in after.untimed if after.untimed[test] == why])
    if scripts := sides.harnesses.unlisted_scripts(tree, sides.selectors):
        yield warnings.UnlistedScripts(scripts)
    yield from _lfs_pointers(after)
    if after.lone_references:
        yield warnings.LoneReferences(after.lone_references)
    if sides.is_whole:
        yield from _left_out_by_configuration(sides)


def _lfs_pointers(after: Survey) -> Iterator[RunWarning]:
    """Native code opens files unseen, so after an error any of them may be the cause."""
    failed = after.broken_modules or any(
        f.outcome == "error" for f in [*after.cases.values(), *after.cut_short.values()]
    )
    names = after.tree.files if failed else after.data_files
    if pointers := sorted(name for name in names if is_lfs_pointer(after.tree.root / name)):
        yield warnings.LfsPointers(pointers)


def _left_out_by_configuration(sides: Sides) -> Iterator[RunWarning]:
    after, tree = sides.after, sides.after.tree
    if unseen := [helper.function for helper in tree.config.helpers if helper.function not in after.own_helpers]:
        yield warnings.HelpersNotLoaded(unseen)
    if lacking := scripts_lacking_arguments(tree):
        yield warnings.ScriptsNeedArguments(lacking)
    runs = " ".join(command.run for command in tree.config.commands)
    programs = find_programs(tree.root, list(tree.files)).commands if runs else []
    if unlisted := [command.name for command in programs if command.name not in runs.replace(".", "_")]:
        yield warnings.UnlistedPrograms(unlisted)
    for file in asv_files(tree):
        try:
            folder = asv.read_suite(tree.root, file).folder
        except PerfgateError as error:
            yield warnings.AsvSuiteUnreadable(str(error))
            continue
        if not any(case_id.contains(folder, path) or case_id.contains(path, folder) for path in sides.selectors):
            yield warnings.UnlistedAsvSuite(folder, file)


def overload(trials: Sequence[Trial]) -> Iterator[RunWarning]:
    if held_up := [trial for trial in trials if trial.others_busy]:
        busy, cores = max(trial.others_busy for trial in held_up), len(os.sched_getaffinity(0))
        yield warnings.HostOverloaded(busy, cores, len(held_up))


def scratch_warnings() -> Iterator[RunWarning]:
    """For a run in which something failed."""
    if os.statvfs(folder := tempfile.gettempdir()).f_flag & os.ST_NOEXEC:
        yield warnings.ScratchNotExecutable(folder)


def comparison_warnings(comparison: Comparison, environments: Environments) -> Iterator[RunWarning]:
    before, after = comparison.before, comparison.after
    is_built = bool(after.tree.config.build or after.tree.built_elsewhere)
    has_told_all = bool(after.cases) and not (after.trace.lost or after.tree.config.commands)  # of what it loaded
    if has_told_all or not is_built:
        compiled = [file for file in differing_files(before.tree, after.tree) if is_compiled_source(file)]
        if compiled and not any(".so" in file for file in after.own_files):
            yield warnings.SourceNotBuilt(compiled[0], is_built)
    yield from _dependency_warnings(comparison, environments)
    laid = before.tree.overlay.modules | after.tree.overlay.modules
    differences = [
        (name, version, after.versions[name])
        for name, version in before.versions.items()
        if after.versions.get(name, version) != version and name not in laid
    ]
    if differences:
        yield warnings.VersionsDiffer(differences)


def _dependency_warnings(comparison: Comparison, environments: Environments) -> Iterator[RunWarning]:
    before, after = comparison.before, comparison.after
    if "environment" not in after.tree.config.steps:
        changed = [file for file in differing_files(before.tree, after.tree) if file not in after.tree.pin_files]
        unreadable = {file: why for file, why in environments.unreadable.items() if file in changed}
        yield from (warnings.PinsUnreadable(*item) for item in unreadable.items())
        if files := [file for file in changed if _LOCK_FILE.fullmatch(file) and file not in unreadable]:
            yield warnings.LockFilesChanged(files)
    if before.failure or after.failure:
        return
    asked, laid = after.tree.wishes.requirements, after.tree.overlay.modules
    is_all_seen = not (after.tree.config.steps or after.tree.config.commands or after.trace.unseen)
    if asked and before.tree.overlay.requirements == after.tree.overlay.requirements:
        yield warnings.NothingUpgraded(asked)
    elif asked and is_all_seen and laid.isdisjoint(after.trace.packages):
        yield warnings.UpgradeUnused(asked)
