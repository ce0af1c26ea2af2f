"""Reports, from records alone."""

import html
import re

import cmarkgfm
import pytest
from cmarkgfm.cmark import Options

from perfgate.cli import run
from perfgate.judge.status import Status, status_of
from perfgate.model.result import Accuracy, Case, FailedTest, Metric, Problem, write_result
from perfgate.report import units
from perfgate.report.markdown import render_markdown
from perfgate.report.page import render_page
from perfgate.report.summary import Summary
from perfgate.report.terminal import plain
from support.results import case, result


def tags(page):
    return sorted(re.findall(r"</?\w+", page))


def rendered(markdown):
    return cmarkgfm.github_flavored_markdown_to_html(markdown, Options.CMARK_OPT_UNSAFE)


def test_the_comment_leads_with_the_verdict_and_what_changed():
    slower = case("gather[float16-4096x4096]", "slower", 0.26, reference_ratio=1.03, bytes=354e6, baseline=1.01e-4)
    cases = [case("gather[float16-64x64]"), case("gather[float32-64x64]", "faster", -0.1), slower]
    top, _, folded = render_markdown(result(*cases, accuracy=Accuracy(412, 0, 0))).partition("<details>")
    assert top == (
        "### ❌ Failed: 1 slower, 1 faster, 1 unchanged · accuracy 412 passed\n\n"
        "- ❌ **h100**: aaaaaaa → bbbbbbb\n\n"
        "|  | case | before | after | change | vs reference | throughput |\n"
        "| --- | --- | ---: | ---: | ---: | ---: | ---: |\n"
        "| 🔴&nbsp;slower | gather float16 4096×4096 | 100 µs | 126 µs | **+26.0%** ±0.4 | "
        "1.30× → 1.03× | 2,810 GB/s |\n"
        "| 🟢&nbsp;faster | gather float32 64×64 | 100 µs | 90.0 µs | **−10.0%** ±0.4 |  |  |\n\n"
        "Geometric mean change in time:\n"
        "- gather: **+4.3%** ±0.1 over 3 cases\n\n"
        f"Reproduce: `perfgate check --base aaaaaaaaaa '{slower.id}'`\n\n"
        f"Intended? Commit the result of: `perfgate update-baselines --base aaaaaaaaaa '{slower.id}'`\n\n"
    )
    assert re.findall("<summary>(.*)</summary>", folded) == [
        "gather float16: 1 slower, 1 unchanged",
        "gather float32: 1 faster",
    ]
    assert "| 130 µs, 2,728 GB/s | 1.03× | 101 µs |" in folded


HOSTILE = [
    "a|b",
    "__x__ *y* ~z~",
    "<img src=x>",
    "</details>",
    "@team #1 :smile:",
    "`a` ``` b",
    "$x$",
    "[a](b) http://a.example",
    "a\n# b",
    "\\",
    "&amp;",
]


@pytest.mark.parametrize("text", HOSTILE)
def test_names_and_messages_stay_text(text):
    def page(text):
        broken = Case(f"t.py::test_b::{text}", "error", None, message=f"{text.replace('`', '')} end\n{text}")
        cases = [case(f"a[{text}]", "slower", 0.3), Case(text, "unchanged", 0), broken]
        accuracy = Accuracy(0, 1, 0, [FailedTest(text.replace("`", "").replace("\n", ""), text)])
        return rendered(
            render_markdown([result(*cases, runner=text.replace("`", ""), accuracy=accuracy), result(case("c"))])
        )

    assert tags(page(text)) == tags(page("plain\nplain" if "\n" in text else "plain"))
    prose = html.unescape(re.sub(r"<code.*?</code>", "", page(text), flags=re.DOTALL))
    assert not re.search(r"@\w|#\d|:smile:", prose)
    assert " ".join(text.split()) in prose.replace("\u2060", "")


def test_a_log_gets_no_workflow_command_or_escape_sequence():
    assert plain("x\n  ::error::y ##[group] \x1b[2J") == "x\n  : :error::y ## [group] ?[2J"


def test_a_huge_report_fits_and_keeps_the_worst():
    cases = [case(f"op{n % 50}[{'é' * 100}{n}]", "slower", 0.03 + n / 1e4, notes=["x" * 600]) for n in range(5000)]
    markdown = render_markdown(result(*cases, problems=[Problem("p\n" + "x" * 9000, "incomplete")] * 100))
    assert len(markdown.encode()) <= 65_000
    assert all(words in markdown for words in ("5,000 slower", "é4999 |", "more, in the JSON result"))


@pytest.mark.parametrize(
    ("results", "status"),
    [
        (
            [result(case("a"), case("b", "inconclusive", 0.03), Case("c", "skipped", None), Case("d", "new", None))],
            Status.PASSED,
        ),
        ([result(case("a", "accepted", 0.3))], Status.PASSED),
        ([result(case("a"), Case("b", "error", None))], Status.INCOMPLETE),
        ([result(case("a")), result(runner="idle")], Status.INCOMPLETE),
        ([result(Case("a", "skipped", None))], Status.INCOMPLETE),
        ([], Status.INCOMPLETE),
        ([result(Case("a", "error", None)), result(Case("b", "wrong", None))], Status.FAILED),
        ([result(case("a"), accuracy=Accuracy(5, 1, 0))], Status.FAILED),
    ],
)
def test_status(results, status):
    assert status_of(results) is status


def test_runners_merge_and_a_missing_one_is_named(tmp_path, capsys):
    files = [str(tmp_path / f"{name}.json") for name in ("arm", "x86")]
    for name in ("arm", "x86"):
        write_result(result(case("a"), runner=name), tmp_path / f"{name}.json")
    assert run(["report", *files, "--expect", "arm, x86"]) == 0
    assert run(["report", *files, "--expect", "arm,x86,h100", "--markdown", str(tmp_path / "out/comment.md")]) == 3
    assert capsys.readouterr().out.splitlines()[-1] == "Incomplete: 2 unchanged on 2 runners · 1 runner missing"
    assert "Runner h100 sent no result" in (tmp_path / "out/comment.md").read_text()


def test_a_shape_that_lost_is_named_beside_its_operators_gain():
    cases = [case("copy[1]", "faster", -0.2), case("copy[2]", "slower", 0.04)]
    assert "- copy: **−8.8%** ±0.1 over 2 cases; slower: copy 2 (+4.0%)\n" in render_markdown(result(*cases))


def test_two_cases_never_share_a_label():
    twins = [Case(f"{folder}/test_a.py::test_a", "slower", 0.1) for folder in ("x", "y")]
    assert all(f"| {twin.id} |" in render_markdown(result(*twins)) for twin in twins)


@pytest.mark.parametrize("extreme", [0, 5e-324, 1e30])
def test_any_number_that_a_result_may_hold_can_be_shown(extreme):
    time = Metric("slower", extreme, extreme, extreme, -1, extreme, extreme, after_rounds=[extreme], rounds=[100] * 6)
    fields = {"bytes": 1e30, "flops": 1e30, "items": 1e30, "reference_ratio": extreme, "bigger_is_better": True}
    cases = [
        Case(f"t.py::test_a[{unit}]", "slower", extreme, {"time": time}, unit=unit, **fields) for unit in ("", "B", "x")
    ]
    assert all("3 slower" in text for text in (render_markdown(result(*cases)), render_page(Summary([result(*cases)]))))


def test_units():
    assert [units.seconds(t) for t in (0, 9.996e-7, 1.2345e-5, 0.5, 1234)] == [
        "0 ns",
        "1.00 µs",
        "12.3 µs",
        "500 ms",
        "1,234 s",
    ]
    assert (
        units.throughput(Case("a", "new", None, bytes=2e9, flops=5e12, items=3e4), 2)
        == "1.00 GB/s, 2.50 TFLOP/s, 15.0k items/s"
    )
