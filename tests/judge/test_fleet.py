"""Merging many jobs' results: what is missing or does not belong is named, and never passes."""

import re

import pytest

from perfgate.cli import run
from perfgate.judge.fleet import merge_results
from perfgate.judge.status import Status
from perfgate.model.result import Accuracy, Case, Shard, write_result
from perfgate.report.annotations import annotate
from perfgate.report.markdown import render_summary
from perfgate.report.summary import Links, Summary
from support.results import case, result


def shard(index, *cases, count=2, plan="p", **fields):
    return result(*cases, runner="arm", shard=Shard(index, count, plan), **fields)


@pytest.mark.parametrize(
    ("others", "said"),
    [
        ([result(case("b"), runner="arm", after_commit="c" * 40)], "arm measured commit ccccccc, not bbbbbbb"),
        ([result(case("b"), runner="arm", attempt=1)], "arm is from attempt 1 of this run, which is at attempt 2"),
        ([shard(1, case("b"))], "Shard 2/2 of arm sent no result"),
        ([shard(1, case("b")), shard(2, case("c"), plan="q")], "split the tests differently"),
        ([shard(1, case("b")), shard(1, case("b")), shard(2, case("c"))], "ran the same shard"),
        ([shard(1, idle="nothing"), shard(2, Case("c", "skipped", None))], "arm: Nothing was measured"),
    ],
)
def test_a_job_that_does_not_belong(others, said):
    summary = Summary(merge_results([result(case("a"), attempt=2), *others], ["b" * 40]))
    assert summary.status is Status.INCOMPLETE
    assert said in render_summary(summary)
    assert "**h100**: 1 unchanged" in render_summary(summary)


def test_a_job_that_ran_again_replaces_its_result_in_any_order():
    old, new, other = (
        result(case("a", "slower", 0.2), attempt=1),
        result(case("a"), attempt=2),
        shard(1, case("b"), count=1, attempt=1),
    )
    for results in ([old, new, other], [new, other, old]):
        assert Summary(merge_results(results, keep_earlier=True)).status is Status.PASSED
    assert Summary(merge_results([other], attempt=2)).status is Status.INCOMPLETE


def test_shards_are_one_runner_and_must_share_the_error_budget():
    def merged(jobs):
        accuracy = Accuracy(2, 0, 0)
        return merge_results(
            [
                shard(1, case("a"), accuracy=accuracy, jobs=jobs),
                shard(2, Case("b", "new", None), accuracy=accuracy, jobs=jobs),
            ]
        )

    summary = Summary(merged(2), ["arm"])
    assert (summary.verdict, summary.headline, summary.warnings) == (
        "Passed",
        "1 unchanged, 1 new · accuracy 4 passed",
        [],
    )
    assert Summary(merged(1)).warnings == ["2 jobs did not share one 1% chance of a false alarm; give each --jobs 2."]


def test_the_command_takes_the_commit_that_most_measured_or_the_one_it_is_given(tmp_path, capsys):
    files = [str(tmp_path / f"{name}.json") for name in "abc"]
    for name, commit in zip("abc", "112", strict=True):
        write_result(result(case("a"), runner=name, after_commit=commit * 40), tmp_path / f"{name}.json")
    assert run(["report", *files]) == 3
    assert re.findall(r"The result of (\w)", capsys.readouterr().out) == ["c"]
    assert run(["report", *files, "--commit", "2222222"]) == 3
    assert re.findall(r"The result of (\w)", capsys.readouterr().out) == ["a", "b"]


def test_a_hundred_thousand_cases_fit_keep_the_worst_and_say_where_the_rest_is():
    def cases(job):
        return (
            case(f"op{n % 40}[{job}-{n}]", *(("slower", 0.03 + job / 100 + n / 1e6) if n % 9 == 0 else ()))
            for n in range(1563)
        )

    results = [result(*cases(job), runner=f"r{job // 8}", shard=Shard(job % 8 + 1, 8), jobs=64) for job in range(64)]
    comment = render_summary(Summary(merge_results(results), links=Links(page="https://example.com/page")))
    assert len(comment.encode()) <= 65_000
    assert "11,136 slower, 88,896 unchanged on 8 runners" in comment
    assert re.search(r"slower \| (.*?) \|", comment)[1] == "`op37[63-1557]`"
    assert "11,076 more, in [the full report](https://example.com/page)" in comment


def test_annotations_stay_one_command_each_and_stop_at_ten():
    hostile = Case("a,b:c.py::test_x[%\n::y::]", "error", None, message="50%\r\n::error::x ##[y]", line=3)
    lines = list(annotate(Summary([result(hostile)])))
    assert lines == [
        "::error file=a%2Cb%3Ac.py,line=3,title=x[%25%0A%3A%3Ay%3A%3A]%3A error on h100::50%25%0D%0A::error::x ## [y]"
    ]
    assert len(list(annotate(Summary([result(*(case(f"a{n}", "slower", 0.1) for n in range(30)))])))) == 10
