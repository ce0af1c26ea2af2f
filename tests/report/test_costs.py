"""What a report says beside a case's time: host memory, import time, the machine's limit, and same code."""

import pytest

from perfgate import Metric, read_result, render_markdown
from perfgate.host import peaks
from perfgate.host.machine import Gpus
from perfgate.judge.costs import host_memory_rise, judge_host_memory, judge_import_time
from perfgate.judge.policy import Limits
from support.results import case, result

MIB = 1 << 20


@pytest.mark.parametrize(("config", "status"), [("", 0), ("host_memory_threshold: 10%\nimport_time_threshold: 10%", 1)])
def test_memory_and_import_time_are_shown_and_gated_if_configured(project, config, status):
    project.edit("kernel.py", "1e-4", "1e-1")  # so that it is called only a few times
    project.configure(config).commit()
    project.edit("kernel.py", "    return", "    name == 'a' and bytes(range(256)) * (1 << 16)\n    return")
    project.edit("kernel.py", "COST =", "import time\ntime.sleep(0.4)\nCOST =")
    run = project.check()
    grown = run.cases["test_work[a]"]
    assert (run.status, grown["verdict"]) == (status, "slower" if status else "unchanged")
    memory = grown["metrics"]["memory"] if status else grown["host_memory"]
    assert memory["after"] == pytest.approx(16 * MIB, abs=4 * MIB)
    assert "host_memory" not in run.cases["test_work[b]"]
    assert run.result["import_time"]["after"] > 0.3
    comment = render_markdown(read_result(project.result_file))
    assert ("| peak memory " if status else "| host memory ") in comment.partition("<details>")[0]
    assert "The time to import the code under test has changed" in comment
    assert ("Import time rose past its threshold of 10%" in comment) == bool(status)


def test_memory_that_doubles_fails_whatever_the_change_configures(project):
    project.edit("kernel.py", "1e-4", "1e-1")
    project.configure("").commit()
    project.edit("kernel.py", "    return", "    name == 'a' and bytes(range(256)) * (1 << 18)\n    return")
    run = project.configure("host_memory_threshold: 900000%").check()
    assert (run.status, run.verdicts) == (1, {"test_work[a]": "slower", "test_work[b]": "unchanged"})
    assert run.cases["test_work[a]"]["metrics"]["memory"]["after"] == pytest.approx(64 * MIB, abs=4 * MIB)


@pytest.mark.parametrize(("before", "after", "fails"), [(1, 32, False), (1, 33, True), (40, 79, False), (40, 80, True)])
def test_by_default_memory_must_double_and_rise_by_32_mib(before, after, fails):
    assert bool(host_memory_rise(before * MIB, after * MIB, Limits())) == fails


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [(0, 3, None), (0, 5, "slower"), (100, 115, None), (100, 125, "slower"), (100, 50, "faster")],
)
def test_host_memory_must_pass_its_floor_and_its_threshold(before, after, verdict):
    assert getattr(judge_host_memory(before * MIB, after * MIB, Limits()), "verdict", None) == verdict


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        ([0.1] * 6, [0.2] * 6, "slower"),
        ([0.2] * 6, [0.1] * 6, "faster"),
        ([0.1] * 5 + [0.19], [0.2] * 6, None),
        ([0.1] * 5 + [0.5], [0.2] * 6, None),
        ([0.001] * 6, [0.01] * 6, None),
        ([0.1] * 5, [0.2] * 5, None),
    ],
)
def test_import_time_must_differ_in_every_worker(before, after, verdict):
    assert getattr(judge_import_time(before, after, Limits()), "verdict", None) == verdict


def test_a_case_shows_its_share_of_the_nearer_limit(project):
    project.edit("tests/test_work.py", "bytes=1000", "bytes=1 << 17, flops=1")
    project.commit()
    run = project.check("-k", "work[a]")
    [found] = run.cases.values()
    assert found["bound"] == "copy"
    assert f"({found['bound_share']:.0%} of a copy)" in run.output.replace("<1%", "0%")


def test_a_gpus_arithmetic_peak_is_near_its_data_sheets():
    """An H100 SXM has 16,896 cores. NVIDIA gives 989 TFLOP/s in float16 and 495 in TF32, at a lower clock."""
    h100 = Gpus(architecture=90, flops=2 * 16_896 * 1.83e9)
    assert [peaks.gpu_flops(h100, bits) for bits in (16, 32, 64)] == [
        pytest.approx(989e12, rel=0.01),
        pytest.approx(495e12, rel=0.01),
        None,
    ]
    assert peaks.gpu_flops(Gpus(architecture=61, flops=1e13), 16) is None


@pytest.mark.parametrize(
    ("fields", "call_time", "shown"),
    [
        ({"code": "same"}, None, "same code"),
        ({"code": "same", "timer": "cupti"}, "inconclusive", "same kernels"),
        ({"code": "changed", "kernels": "same", "timer": "cupti"}, "unchanged", "same kernels"),
        ({"code": "changed", "kernels": "same", "timer": "cupti"}, "inconclusive", "inconclusive"),
        ({"code": "same", "incomplete": True}, None, "inconclusive"),
        ({"code": "changed"}, None, "inconclusive"),
    ],
)
def test_same_code_stands_in_place_of_inconclusive(fields, call_time, shown):
    undecided = case("a", "inconclusive", **fields)
    if call_time:
        undecided.metrics["call_time"] = Metric(call_time)
    assert f": 1 {shown}\n" in render_markdown(result(undecided))
