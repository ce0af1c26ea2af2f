"""Problems and warnings that concern a run as a whole."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from perfgate.commands.comparison import Comparison
from perfgate.commands.options import Options
from perfgate.host.trees import differing_files
from perfgate.model import words
from perfgate.model.config import CONFIG_FILE
from perfgate.model.result import Mode
from perfgate.sources.survey import Survey

_COMPILED = (".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h", ".hpp", ".pyx", ".rs")
_LOCK_FILE = re.compile(
    r"(.*/)?((uv|poetry|pdm|pixi|Pipfile)\.lock|pylock[^/]*\.toml|(conda-lock|environment)[^/]*\.ya?ml)"
    r"|(?!docs?/).*(requirements|constraints).*\.(txt|in|lock)"
)


def survey_problems(after: Survey, comparisons: Sequence[Comparison], mode: Mode) -> Iterator[str]:
    if after.failure:
        yield f"The after side {after.failure}"
    for module, message in after.broken_modules.items():
        yield f"{module} cannot be collected; fix it, or take it out of `benchmarks`:\n{message}"
    for before in (comparison.before for comparison in comparisons if comparison.before.failure):
        remedy = "\nJudge by the committed numbers with --stored, or renew them with `perfgate update-baselines`."
        yield f"The before side ({before.tree.commit[:7]}) {before.failure}{remedy if mode == 'baselines' else ''}"


def nothing_selected(after: Survey, options: Options) -> str:
    if after.skipped_modules and not after.tests:
        return f"Every benchmark file was skipped: {'; '.join(sorted(set(after.skipped_modules.values())))}"
    if not after.tests:
        return (
            "No test that uses the `perf` fixture was found, nor one that uses `benchmark`. "
            "Write one (see docs/benchmarks.md), "
            f"or list its folder under `benchmarks` in {CONFIG_FILE}; files that git ignores are not seen."
        )
    return (
        f"None of the {len(after.tests)} tests that use `perf` was selected; "
        f"check the paths, -k, -m and --level (now {options.level})."
    )


def comparison_warnings(comparison: Comparison) -> Iterator[str]:
    before, after = comparison.before, comparison.after
    if not after.tree.config.build and not after.tree.built_elsewhere:
        compiled = [file for file in differing_files(before.tree, after.tree) if file.endswith(_COMPILED)]
        built_by_tests = any(".so" in file for file in after.own_files)
        if compiled and not built_by_tests:
            yield (
                f"{compiled[0]} changed, and no side loaded a library of its own. If that file is part of the code "
                f"under test, its change was not measured: set `build` in {CONFIG_FILE}."
            )
    if pins := [file for file in differing_files(before.tree, after.tree) if _LOCK_FILE.fullmatch(file)]:
        yield (
            f"{words.listed(pins, 3)} changed, but both sides ran in one environment, so other versions of "
            "dependencies were not measured unless `build` installs them into $PERFGATE_SITE."
        )
    differences = [
        f"{name} {version} → {after.versions[name]}"
        for name, version in before.versions.items()
        if after.versions.get(name, version) != version
    ]
    if differences:
        yield f"The sides differ in more than their code: {'; '.join(differences)}."
