import copy
import gzip
import random
import re
import shlex
from unittest.mock import Mock

import msgspec
import pytest

from perfgate import PerfgateError, Status, render_markdown, status_of
from perfgate.cli import run
from perfgate.model.config import Layout
from perfgate.model.result import parse_result
from perfgate.report.page import render_page
from perfgate.report.summary import Summary
from perfgate.stats.welch import half_width
from support import formats
from support.comparing import verdicts
from support.formats import FORMATS, as_text


@pytest.mark.parametrize("make", FORMATS)
@pytest.mark.parametrize(("after", "verdict"), [(1.5e-3, "slower"), (1.02e-3, "unchanged"), (5e-4, "faster")])
def test_every_format_gives_seconds_and_a_verdict(judge, make, after, verdict):
    result = judge(make(1e-3), make(after))
    [case] = result.cases
    assert (case.verdict, case.metrics["time"].before, case.change) == (
        verdict,
        pytest.approx(1e-3),
        pytest.approx(after / 1e-3 - 1),
    )
    assert "weaker evidence" in render_markdown(result)


@pytest.mark.parametrize("make", FORMATS)
@pytest.mark.parametrize("value", [0.0, -1.0, float("nan"), float("inf")])
def test_a_value_that_is_no_measurement_never_passes(judge, make, value):
    try:
        assert status_of(judge(make(1e-3), make(value))) is Status.INCOMPLETE
    except PerfgateError as error:
        assert str(error).startswith("after")  # noqa: PT017


@pytest.mark.parametrize("make", FORMATS)
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: gzip.compress(text.encode()),
        lambda text: f"\x1b[32m[100%]\x1b[0m Built target bench\n{{running}}\n{text}\nDone in 3 s\n".encode(),
    ],
    ids=["byte-order mark", "PowerShell", "gzip", "in a log"],
)
def test_files_as_people_save_them(judge, make, save):
    assert judge(make(1e-3), save(as_text(make(2e-3)))) == judge(make(1e-3), make(2e-3))


@pytest.mark.parametrize("make", FORMATS)
def test_a_file_that_is_cut_short_is_named_with_the_place(judge, make):
    with pytest.raises(PerfgateError, match=r"^after: (it is cut short at line \d+|line \d+ is cut short)"):
        judge(make(1e-3), as_text(make(1e-3))[:-11])


def mutated(document, draw):
    if isinstance(document, str):
        at = draw.randrange(len(document))
        return (
            document[:at]
            + draw.choice(["", ",", '"', "\n", "e999", ".", "\0", "-"])
            + document[at + draw.randrange(4) :]
        )
    document = node = copy.deepcopy(document)
    while True:
        key = draw.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if not (isinstance(node[key], dict | list) and node[key] and draw.random() < 0.85):
            break
        node = node[key]
    node[key] = draw.choice(
        [None, [], {}, "", "\ud800", "nan", "1e999", 0, -1, 1e308, 5e-324, 10**400, True, [None], [[]], {"a": 1}]
    )
    if draw.random() < 0.2:
        del node[key]
    return document


@pytest.mark.parametrize("make", FORMATS)
def test_damaged_files_give_a_valid_result_or_a_message(judge, make):
    draw, outcomes = random.Random(make.__name__), set()
    for _ in range(150):
        damaged = mutated(as_text(make(1e-3)) if draw.random() < 0.3 else make(1e-3), draw)
        try:
            result = judge(*draw.sample([make(1e-3), damaged], 2))
        except PerfgateError as error:
            outcomes.add(str(error).startswith(("before", "after")))
        else:
            render_markdown(parse_result(msgspec.json.encode(result).decode(), "the result"))
    assert outcomes == {True}


def test_failures_and_skips_in_the_files(judge):
    def suite(*results):
        return {
            "result_columns": ["result", "params"],
            "results": {"time_a": [list(results), [["1", "2"], ["x", "y"]]]},
        }

    nan = float("nan")
    cases = judge(suite(1, 1, nan, nan), suite(None, nan, nan, 1)).cases
    assert [(case.id, case.verdict, case.incomplete) for case in cases] == [
        ("time_a(1, x)", "error", False),
        ("time_a(1, y)", "skipped", True),
        ("time_a(2, x)", "skipped", False),
        ("time_a(2, y)", "new", False),
    ]
    crashed, errored = formats.hyperfine(1e-3), formats.google_benchmark(1e-3)
    crashed["results"][0]["exit_codes"] = [1]
    errored["benchmarks"][1] |= {"error_occurred": True, "error_message": "no device"}
    assert judge(formats.hyperfine(1), crashed).cases[0].verdict == "error"
    assert judge(formats.google_benchmark(1), errored).cases[0].message == "after side: no device"


def test_noise_and_a_coarse_timer_are_no_slowdown(judge):
    def noisy(*times):
        return {"results": [{"command": "a", "mean": sum(times) / len(times), "times": times}]}

    assert judge(noisy(1, 2, 3), noisy(1.2, 2.4, 3.3)).cases[0].verdict == "inconclusive"
    assert judge(formats.flaggems_log(4.096e-6), formats.flaggems_log(5.12e-6)).cases[0].verdict == "unchanged"


def test_direction_comes_from_the_unit_or_must_be_given(judge):
    def custom(value, unit):
        return [{"name": "a", "value": value, "unit": unit}]

    halved = judge(custom(2, "GB/s"), custom(1000, "MB/s"))
    assert (halved.cases[0].verdict, "| 2.00 GB/s | 1.00 GB/s | **+100.0%** |" in render_markdown(halved)) == (
        "slower",
        True,
    )
    with pytest.raises(PerfgateError, match=r"after: a went from 50 to 80 Percent.*--better"):
        judge(custom(50, "Percent"), custom(80, "Percent"))
    assert judge(custom(50, "Percent"), custom(80, "Percent"), Layout(better="bigger")).cases[0].verdict == "faster"
    assert status_of(judge(custom(1, "ms"), custom(1, "ops/s"))) is Status.INCOMPLETE


@pytest.mark.parametrize(
    ("text", "times"),
    [
        ("name;size;time (us)\na;1;1,5\nb;1;1,250\n", {"name=a size=1": 1.5e-6, "name=b size=1": 1.25e-6}),
        ('Name,Size,Time (us),\n"a,b",1,"1,234.5",\n\n', {"name=a,b size=1": 1.2345e-3}),
        ("name\tsize\ttime (us)\na\t1\t2 ms\n", {"name=a size=1": 2e-3}),
        (
            "# fp16\nname, size, time (us)\na, 1, 2\n\n== fp32 ==\nname, size, time (us)\na, 1, 3\n",
            {"fp16[name=a size=1]": 2e-6, "fp32[name=a size=1]": 3e-6},
        ),
    ],
)
def test_tables(judge, text, times):
    assert {case.id: case.metrics["time"].after for case in judge(text, text).cases} == pytest.approx(times)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("name;size;time (us)\na;1;1,234\n", "line 2: the comma of 1,234"),
        ("name,size,time (us)\na,1,1,5\n", "line 2 has 4 cells under 3 columns"),
        ("name,size,time (us)\na,1,2\na,1,3\n", "lines 2 and 3 are both"),
        ("name,size,us\na,1,2\n", "no line names all the columns"),
        (as_text(formats.hyperfine(1)) + "\n" + as_text(formats.hyperfine(2)), "two results"),
        ("", "it is empty"),
    ],
)
def test_what_is_ambiguous(judge, text, said):
    with pytest.raises(PerfgateError, match=f"^before: .*{said}"):
        judge(text, text)


def test_unknown_and_unlike_formats(judge):
    with pytest.raises(PerfgateError, match="before: it is in no known format"):
        judge({"a": 1}, {"a": 1}, Layout())
    with pytest.raises(PerfgateError, match="from asv and after from pyperf"):
        judge(formats.asv(1), formats.pyperf(1))


def test_the_command_follows_the_configuration_and_report_merges_its_result(judge, tmp_path, github, monkeypatch):
    judge(formats.table(1e-3), formats.table(1.07e-3))
    assert run(["compare", "before", "after", "--key", "name", "--value", "time (us)"]) == 0
    (tmp_path / ".github").mkdir()
    config = "threshold: 5 %\r\ncsv: {key: name, value: time (us)}\r\n"
    (tmp_path / ".github/perfgate.yml").write_bytes(config.encode("utf-16"))
    assert run(["compare", "before", "after", "--json", "result.json", "--runner", "cpp"]) == 1
    for name, value in github.environment(EVENT_PATH="", EVENT_NAME="").items():
        monkeypatch.setenv(name, value)
    assert run(["report", "result.json", "--expect", "cpp", "--post"]) == 1
    assert "| `copy` | 1.00\xa0ms | 1.07\xa0ms | **+7.0%** |" in github.comments[0]["body"]


def custom(unit="ms", **values):
    return [{"name": name, "value": value, "unit": unit} for name, value in values.items()]


@pytest.mark.parametrize(
    "line",
    [
        "FAILED test_copy.py::test_copy - Failed: no kernel",
        "====== 2 passed, 1 error in 2.00s ======",
        "1 failed, 3 passed in 0.52s",
        "Traceback (most recent call last):",
        "run.sh: line 3:  4242 Segmentation fault      (core dumped) ./bench",
        "Killed",
        "terminate called after throwing an instance of 'std::bad_alloc'",
        "thread 'main' panicked at benches/copy.rs:5:9:",
        "bench.cpp:9: FAILED:",
        "make: *** [Makefile:4: bench] Error 1",
    ],
)
def test_a_log_that_shows_a_failed_run_is_incomplete(judge, line):
    good = formats.flaggems_table(1e-3)
    for name, sides in {"after": (good, f"{good}{line}\n"), "before": (f"{good}{line}\n", good)}.items():
        result = judge(*sides)
        [problem] = result.problems
        assert (status_of(result), result.cases[0].verdict) == (Status.INCOMPLETE, "unchanged")
        assert problem.message.startswith(f"{name} shows that its run failed")
        assert problem.message.endswith(f"line 5: {line}")


def test_words_of_failure_that_report_none(judge):
    log = f"Killed 3 idle workers\n{formats.flaggems_table(1e-3)}=== 2 passed, 1 xfailed in 2.00s ===\n"
    assert status_of(judge(log, log)) is Status.PASSED
    named = custom(**{"Traceback (most recent call last)": 1})
    assert status_of(judge(named, named)) is Status.PASSED


@pytest.mark.parametrize("left", ["", '{"context": {}, "benchmarks": [\n', formats.GOOGLE_TITLES])
def test_a_crash_that_left_nothing_to_read_is_incomplete(judge, left):
    result = judge(formats.google_benchmark(1), f"{left}Aborted (core dumped)\n")
    assert (status_of(result), verdicts(result)) == (Status.INCOMPLETE, {"copy/64": "removed"})
    assert "Aborted (core dumped)" in result.problems[0].message


def test_failures_that_the_data_records(judge):
    stopped = formats.own(1) | {"problems": [{"message": "test_b.py does not collect", "kind": "incomplete"}]}
    assert status_of(judge(formats.own(1), stopped)) is Status.INCOMPLETE

    thrown = formats.nvbench(1)
    thrown["benchmarks"][0]["states"] += [{"name": "N=2", "is_skipped": True, "skip_reason": "Unexpected error: oom"}]
    assert verdicts(judge(formats.nvbench(1), thrown))["copy[N=2]"] == "error"

    for operator in ({"result": "failed", "reason": "no kernel"}, {}):
        result = judge(formats.flaggems_json(1), formats.flaggems_json(1) | {"add": operator})
        assert (status_of(result), verdicts(result)["add"]) == (Status.INCOMPLETE, "error")
    skipped = judge(formats.flaggems_json(1), {"copy": {"result": "skipped", "test_case": "t", "reason": "no bf16"}})
    assert [case.incomplete for case in skipped.cases if case.id.startswith("copy[")] == [True]

    unfinished = formats.criterion(1) + "Benchmarking add: Warming up for 3.0000 s\n"
    assert verdicts(judge(formats.criterion(1), unfinished))["add"] == "error"


def test_missing_cases_are_named_at_the_top_and_a_flag_makes_them_incomplete(judge, capsys):
    result = judge(custom(a=1, b=1, c=1), custom(a=1))
    said = "The after side lacks 2 cases: b, c."
    assert render_markdown(result).splitlines()[3].startswith(f"> {said}")
    assert said in render_page(Summary([result]))
    assert run(["compare", "before", "after"]) == 0
    assert said in capsys.readouterr().out.splitlines()[1]
    assert run(["compare", "before", "after", "--require-all"]) == 3
    assert run(["compare", "after", "before", "--require-all"]) == 0


def test_the_report_advises_a_command_that_repeats_the_comparison(judge, capsys):
    judge(formats.table(1e-3), formats.table(1.07e-3))
    options = ["--key", "name,size", "--value", "time (us)", "--threshold", "5%", "--runner", "a b", "--require-all"]
    assert run(["compare", "before", "after", *options]) == 1
    first = capsys.readouterr().out
    [command] = re.findall(r"perfgate (.*)", first)
    assert (run(shlex.split(command)), capsys.readouterr().out) == (1, first)


@pytest.mark.parametrize("make", [formats.table, formats.perf_report])
def test_the_columns_that_a_message_suggests_work(judge, make):
    with pytest.raises(PerfgateError, match="of name, size, time") as refusal:
        judge(make(1e-3), make(2e-3), Layout())
    options = re.findall(r"`(--key .*?)`", str(refusal.value))[0]
    assert run(["compare", "before", "after", *shlex.split(options)]) == 1


@pytest.mark.parametrize(
    ("before", "after", "unit", "verdict"),
    [
        (3, 0, "allocs/op", "faster"),
        (0, 1, "allocs/op", "slower"),
        (0, 0, "bytes", "unchanged"),
        (3, 0, "ms", "error"),
        (3, 0, "ops/s", "error"),
        (3, 0, "cycles", "error"),
        (0.25, 0, "score", "error"),
    ],
)
def test_only_a_count_may_be_zero(judge, before, after, unit, verdict):
    result = judge(custom(unit, a=before), custom(unit, a=after), Layout(better="smaller"))
    assert verdicts(result) == {"a": verdict}
    assert ("taken as a count: a." in render_markdown(result)) == (verdict != "error")


def test_a_few_samples_may_be_zero(judge):
    def runs(zeros, time):
        return {"results": [{"command": "a", "mean": time, "times": [0.0] * zeros + [time] * (30 - zeros)}]}

    [case] = judge(runs(1, 1.0), runs(0, 2.0)).cases
    assert (case.verdict, case.change, case.notes) == ("slower", 1, ["before side: 1 of its 30 samples read zero"])
    assert verdicts(judge(runs(0, 1.0), runs(15, 1.0))) == {"a": "error"}


def test_welchs_interval():
    # The quantiles of Student's t for 2, 10 and infinitely many degrees of freedom.
    assert half_width([(0.3, 3), (1e-6, 30)]) == pytest.approx(4.303 * 0.3 / 3**0.5, rel=1e-3)
    assert half_width([(0.3, 6), (0.3, 6)]) == pytest.approx(2.228 * 0.3 / 3**0.5, rel=1e-3)
    assert half_width([(0.3, 1), (0.4, 1)]) == pytest.approx(1.96 * 0.5, rel=1e-3)
    assert half_width([(0, 5), (0, 5)]) == 0


@pytest.mark.parametrize(
    ("limit", "text"),
    [
        ("model.files.MAX_OBJECTS", custom(a=1, b=1, c=1)),
        ("importers.formats.MAX_CASES", custom(a=1, b=1, c=1)),
        ("importers.formats.MAX_LINES", formats.table(1)),
    ],
    ids=["objects", "cases", "lines"],
)
def test_limits_that_bound_the_memory(judge, monkeypatch, limit, text):
    monkeypatch.setattr(f"perfgate.{limit}", 2)
    with pytest.raises(PerfgateError, match=r"^before.* has more than 2 \w+, the most that perfgate reads"):
        judge(text, text)


def test_running_out_of_memory_is_named(judge, monkeypatch):
    monkeypatch.setattr("perfgate.importers.hyperfine.read", Mock(side_effect=MemoryError))
    with pytest.raises(PerfgateError, match="not enough memory to read before"):
        judge(formats.hyperfine(1), formats.hyperfine(1))
