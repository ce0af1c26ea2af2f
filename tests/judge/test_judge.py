"""From made-up evidence to a case's record."""

import itertools
import random
import re
from dataclasses import replace
from pathlib import Path

import msgspec
import pytest

from perfgate.judge.baselines import BaselineContext
from perfgate.judge.case import judge_case
from perfgate.judge.fleet import accept_slowdowns, merge_results
from perfgate.judge.policy import Limits
from perfgate.judge.reasons import REASONS
from perfgate.judge.status import COMPARED, Status, failure_of, status_of
from perfgate.model.baseline import Entry, Measured
from perfgate.model.evidence import Evidence, Series, SurveyedCase, Timing
from perfgate.model.likeness import find_predecessors, unlikeness
from perfgate.model.result import Accuracy, Case, Machine, Result, Shard
from perfgate.project.shards import Sharding
from perfgate.wire.cases import Inputs

MACHINE = Machine("m", "cpu", "gpu")
OK = SurveyedCase("it", "it", "ok")
BASE = BaselineContext(MACHINE, "base")


def timing(*times, found=(OK, OK), timer="wall", waves=3):
    wave = tuple(tuple(time * (1 + 0.001 * worker) for worker in range(6)) for time in times)
    proven = "slower" if times[-1] > times[0] else None
    series = {"time": Series(0.02, 1e-9, (wave,) * waves, proven)}
    return Timing(sides=found[-len(times) :], timer=timer, series=series)


def compared(before, after, **more):
    return Evidence(id="it", before=OK, after=OK, before_side="surveyed", timing=timing(before, after), **more)


def entry(time, at="2026-01-01", hardware="cpu", id="it", **more):
    return Entry(id=id, time=time, measured=Measured(at, "0" * 40, True, hardware), **more)


def status(*cases):
    return status_of(Result(1, "runner", [*cases, Case("other", "unchanged", 0.0)]))


def test_whatever_the_evidence_a_case_passes_only_compared_or_for_a_reason_that_the_manual_lists():
    sides = [None, *(replace(OK, outcome=outcome) for outcome in ("ok", "wrong", "error", "skipped", "unreached"))]
    reasons = set()
    for before, after, side, replaces, renewed in itertools.product(
        sides, sides, ("surveyed", "broken"), ((), ("gone",)), (False, True)
    ):
        timed = timing(1.0) if after == OK else None
        evidence = Evidence(id="it", before=before, after=after, before_side=side, replaces=replaces, timing=timed)
        case = judge_case(evidence, Limits(), replace(BASE, changed=[entry(1.0)] if renewed else []))
        assert case.verdict not in COMPARED or case.incomplete
        assert (failure_of(case) is None) == (case.reason is not None)
        if before == OK and after is not None:
            assert case.reason == ("accepted" if renewed and after == OK and side == "surveyed" else None)
        reasons.add(case.reason)
    manual = (Path(__file__).parents[2] / "docs/verdicts.md").read_text().partition("## Passing is earned")[2]
    assert set(re.findall(r"^\| `(\w+)` \|", manual, re.MULTILINE)) == set(REASONS) == reasons - {None}


def test_the_old_benchmarks_memory_counts_when_both_are_slower_in_time():
    lean, heavy = replace(OK, memory=1e8), replace(OK, memory=2e8)
    own, old = (timing(1.0, 1.3, found=(lean, after), timer="cupti") for after in (lean, heavy))
    evidence = replace(compared(1, 1), timing=own, old_on_new=OK, old_timing=old)
    case = judge_case(evidence, Limits(), replace(BASE, changed=[entry(1.3, accepted={"time": 0.3})]))
    assert (case.verdict, case.metrics["time"].verdict, case.metrics["memory"].change) == ("slower", "accepted", 1.0)


def test_an_old_benchmark_that_fails_only_while_it_is_timed_leaves_the_case_incomplete():
    evidence = compared(1, 1, old_on_new=OK, old_timing=replace(timing(1, 1), failure="it timed out"))
    assert status(judge_case(evidence, Limits(), BASE)) is Status.INCOMPLETE


@pytest.mark.parametrize(
    ("fail_on", "expected"),
    [({"incomplete"}, Status.INCOMPLETE), ({"slower"}, Status.FAILED), ({"wrong"}, Status.PASSED)],
)
def test_each_failure_of_a_case_answers_to_fail_on(fail_on, expected):
    evidence = compared(1.0, 3.0, old_on_new=replace(OK, outcome="unreached"))
    case = judge_case(evidence, Limits(fail_on=frozenset(fail_on)), BASE)
    assert (case.verdict, case.incomplete, status(case)) == ("slower", True, expected)


def test_a_slowdown_still_fails_beside_a_wrong_result_that_is_only_reported():
    evidence = compared(1.0, 3.0, old_on_new=replace(OK, outcome="wrong"))
    assert status(judge_case(evidence, Limits(fail_on=frozenset({"slower"})), BASE)) is Status.FAILED


@pytest.mark.parametrize(
    ("stored", "time", "verdict", "expected"),
    [
        (entry(1.0, reference_ratio=2.0), 1.6, "inconclusive", Status.PASSED),
        (entry(1.0, reference_ratio=2.0), 10, "inconclusive", Status.INCOMPLETE),
        (entry(1.0, call_time=2.0, timer="cupti", hardware="gpu"), 20, "slower", Status.FAILED),
        (entry(1.0, call_time=2.0, timer="cupti", hardware="gpu"), 2, "incomparable", Status.INCOMPLETE),
        (entry(1.0, hardware="another cpu"), 10, "incomparable", Status.INCOMPLETE),
    ],
    ids=["a slower machine", "a slower reference", "back to the CPU", "to the CPU at no cost", "other hardware"],
)
def test_stored_numbers(stored, time, verdict, expected):
    found = replace(OK, reference_ratio=2.0)
    evidence = Evidence(id="it", before=None, after=found, timing=timing(time, found=(found,)))
    case = judge_case(evidence, Limits(), BaselineContext(MACHINE, "stored", stored))
    assert (case.verdict, status(case)) == (verdict, expected)


SPENT = entry(2.0, accepted={"time": 1.0})


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        (SPENT, entry(2.002, accepted={"time": 1.0}), "slower"),
        (SPENT, entry(2.0, accepted={"time": 1.001}), "slower"),
        (SPENT, entry(2.0, at="2026-02-01", accepted={"time": 1.0}), "slower"),
        (msgspec.structs.replace(SPENT, id="its old name"), SPENT, "slower"),
        (entry(1.0, at="2026-02-01"), SPENT, "slower"),
        (SPENT, entry(4.0, at="2026-02-01", accepted={"time": 1.0}), "accepted"),
        (entry(1.0), SPENT, "accepted"),
    ],
    ids=["its time", "its share", "its date", "its id", "brought back", "measured again", "written by hand"],
)
def test_touching_an_entry_does_not_revive_its_acceptance(old, new, verdict):
    assert judge_case(compared(2.0, 3.9), Limits(), replace(BASE, changed=[new], earlier=[old])).verdict == verdict


@pytest.mark.parametrize(("waves", "remedy"), [(7, "raise --budget"), (60, "quieter machine")])
def test_an_undecided_case_whose_whole_interval_is_past_its_threshold_is_incomplete(waves, remedy):
    unproven = timing(1.0, 1.05, waves=waves)
    unproven = replace(unproven, series={"time": replace(unproven.series["time"], proven=None)})
    case = judge_case(replace(compared(1, 1), timing=unproven), Limits(), BASE)
    assert (case.verdict, status(case), remedy in case.message) == ("inconclusive", Status.INCOMPLETE, True)
    assert msgspec.json.decode(msgspec.json.encode(case), type=Case) == case


def test_the_label_accepts_a_case_that_may_replace_another_and_no_other_incomplete_one():
    added = Evidence(id="it", before=None, after=OK, before_side="surveyed", replaces=("gone",), timing=timing(1.0))
    broken = replace(added, before=replace(OK, outcome="error"), before_side="broken")
    for evidence, expected in ((added, Status.PASSED), (broken, Status.INCOMPLETE)):
        result = Result(1, "runner", [judge_case(evidence, Limits(), BASE), Case("other", "unchanged", 0.0)])
        assert (status_of(result), status_of(accept_slowdowns(result, "why"))) == (Status.INCOMPLETE, expected)


def test_shards_that_together_skip_every_accuracy_test_are_incomplete():
    def merged(passed):
        runs = [Accuracy(0, 0, 3), Accuracy(passed, 0, 3)]
        cases = [Case("it", "unchanged", 0.0)]
        return merge_results([Result(1, "r", cases, shard=Shard(i + 1, 2), accuracy=runs[i]) for i in range(2)])

    assert (status_of(merged(0)), status_of(merged(1))) == (Status.INCOMPLETE, Status.PASSED)


def test_tests_that_may_be_one_under_two_names_go_to_one_shard():
    tests = [f"test_{number}" for number in range(9)]
    together = random.Random(0).sample(tests, 3)
    owners = [[Sharding(index, 4, tests, {}, together).owns(test) for index in range(1, 5)] for test in tests]
    assert all(sum(shards) == 1 for shards in owners)
    assert len({tuple(owners[tests.index(test)]) for test in together}) == 1


def asking(case, *values, **more):
    return SurveyedCase(case, case, "ok", inputs=Inputs(list(values)), **more)


def test_declared_work_may_change_only_where_the_inputs_vouch_for_the_call():
    assert unlikeness(asking("a", "9", items=9), asking("a", "9", items=3), edited=False) is None
    assert unlikeness(asking("a", items=9), asking("a", items=3), edited=False) == "its items= was 9 and is 3"
    assert unlikeness(asking("a", "9"), asking("a", "3"), edited=False) is None


def test_a_renamed_case_is_followed_only_where_that_is_beyond_doubt():
    gone = [asking(case, "9") for case in ("a.py::test_x", "a.py::test_y[1]", "a.py::test_p", "a.py::test_q")]
    come = [asking(case, "9") for case in ("b.py::test_x", "b.py::test_z[1]", "b.py::test_r")]
    found = find_predecessors(gone, [*come, asking("b.py::test_p", "3")])
    assert {new: old.id for new, old in found.items()} == {
        "b.py::test_x": "a.py::test_x",
        "b.py::test_z[1]": "a.py::test_y[1]",
    }


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ({}, "moved"),
        ({"after": replace(OK, at_least=2, highest_ratio=1, reference_ratio=1)}, "slower"),
        ({"old_on_new": OK, "old_timing": timing(1.0, 1.6)}, "slower"),
    ],
)
def test_having_moved_excuses_a_slowdown_only_if_nothing_else_is_against_it(more, expected):
    evidence = replace(compared(1.0, 1.3), timing=replace(timing(1.0, 1.3), has_only_moved=True), **more)
    assert judge_case(evidence, Limits(), BASE).verdict == expected


def test_a_slowdown_whose_other_layouts_were_not_reached_does_not_pass():
    built = timing(1.0, 1.3)
    unreached = replace(built, as_built=built.series["time"], series={"time": Series(0.02, 0.0)})
    assert status(judge_case(replace(compared(1.0, 1.3), timing=unreached), Limits(), BASE)) is Status.INCOMPLETE
