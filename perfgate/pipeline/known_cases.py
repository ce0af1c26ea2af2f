"""The cases that checks have seen on this runner. Collecting gives only tests, whose cases show when they run."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from pathlib import Path

import msgspec

from perfgate.host.trees import Tree
from perfgate.model import case_id
from perfgate.model.files import encode_json, replace_file
from perfgate.model.listing import ListedCase
from perfgate.model.result import Case
from perfgate.pipeline.context import RunContext
from perfgate.pipeline.sides import Sides
from perfgate.project.surroundings import digest_of

_MOST_TESTS = 20_000  # the latest are kept


class KnownTest(msgspec.Struct):
    cases: dict[str, ListedCase] = {}
    whole_as: str = ""  # its `version_of` when a check last ran all of it


def version_of(test: str, tree: Tree) -> str:
    """A digest of its file, or of its command."""
    commands = [command.run for command in tree.config.commands if command.name == test]
    return digest_of([tree.files.get(case_id.module_of(test)), commands])


def selects_by_case(sides: Sides, test: str) -> bool:
    """Whether -k chooses among the test's cases, as it does for helpers and programs."""
    return test in sides.after.by_helper or test not in sides.after.tests


def known_tests(context: RunContext) -> dict[str, KnownTest]:
    """After the context's `open`. What cannot be read is as nothing."""
    with contextlib.suppress(OSError, msgspec.DecodeError, UnicodeError):
        if file := _file_of(context):
            return msgspec.json.decode(file.read_bytes(), type=dict[str, KnownTest])
    return {}


def remember_cases(context: RunContext, after: Tree, passes: Sequence[Sides], judged: Sequence[Case]) -> None:
    """A test that has run whole loses the cases that it no longer has."""
    if not (passes and (file := _file_of(context))):
        return
    known, records = known_tests(context), {case.id: case for case in judged}
    seen: dict[str, list[str]] = {test: [] for sides in passes for test in sides.taken if test in sides.after.visited}
    for found in (found for sides in passes for found in sides.after.cases.values() if found.test in seen):
        seen[found.test].append(found.id)
    whole = {test for sides in passes for test in sides.taken if _has_run_whole(test, sides, context)}
    for test, cases in seen.items():
        old = known.pop(test, KnownTest())
        new = {case: _with_costs(case, records.get(case), old.cases.get(case)) for case in cases}
        is_whole = test in whole
        known[test] = KnownTest(new, version_of(test, after)) if is_whole else KnownTest(old.cases | new, old.whole_as)
    with contextlib.suppress(OSError, UnicodeError):  # then `list` says that they are not known
        replace_file(file, encode_json(dict(list(known.items())[-_MOST_TESTS:])).encode())


def _has_run_whole(test: str, sides: Sides, context: RunContext) -> bool:
    if context.options.keyword and selects_by_case(sides, test):
        return False
    ending = sides.after.cut_short.get(test)
    return sides.wanted(test) and (ending is None or ending.outcome == "skipped")


def _with_costs(case: str, judged: Case | None, old: ListedCase | None) -> ListedCase:
    """A brief timing says nothing of a wave's duration, and a figure in another unit is no time."""
    metric = judged.metrics.get("time") if judged and not judged.unit else None
    time, duration = metric.after if metric else None, judged.duration if judged else None
    return ListedCase(case, "check", time or (old.time if old else None), duration or (old.duration if old else None))


def _file_of(context: RunContext) -> Path | None:
    return context.caches.cases_seen(context.machine)
