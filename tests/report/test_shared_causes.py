"""A cause is said once for the cases that share it, and takes no longer than its case."""

import pytest

from perfgate.model.result import (
    Accuracy,
    Case,
    FailedTest,
    KernelLimits,
    Metric,
    Native,
    NativeFunction,
    Part,
    Profile,
    Upgrade,
)
from perfgate.report.causes import causes
from perfgate.report.markdown import render_markdown
from perfgate.report.summary import Summary
from perfgate.report.terminal import render_text
from support.results import case, result


def changed(name, change, kernel="rows", **fields):
    before = Part("kernel", kernel, 1, 1e-4, [4096], 128, 255, 40, 0, 0.25)
    after = Part("kernel", kernel, 1, 1e-4 * (1 + change), [64], 256, 96, 0, 0, 0.5)
    return case(name, "slower" if change > 0 else "faster", change, profile=Profile([before], [after]), **fields)


def why(*results):
    """The comment's lines, and those that are folded under them."""
    shown, _, rest = render_markdown(results).partition("Why:\n")[2].partition("\n\n")
    folded = rest.partition("case by case</summary>")[2].partition("</details>")[0]
    return shown.splitlines(), folded.strip().splitlines()


def in_terminal(found):
    return [line for line in render_text(Summary([found])).splitlines() if line.startswith("why ")]


def test_ten_faster_cases_share_one_short_line():
    found = result(
        *(changed(f"a[{n}]", -0.41 - n / 100, tuning=f"`rows` {n} → 64", warm_up_after=1.0 + n) for n in range(10))
    )
    shown, folded = why(found)
    assert shown == ["- 🟢 10 cases, such as `a[9]`: `rows` 100 µs → 50.0 µs, spills 40 → 0, occupancy 25% → 50%"]
    assert ["registers 255 → 96" in line for line in folded] == [True] + [False] * 9
    top, _, rest = render_markdown(found).partition("<details>")
    assert [("warm-up" in text, "9 → 64" in text) for text in (top, rest)] == [(False, False), (True, True)]
    [line] = in_terminal(found)
    assert line.startswith("why a[9] changed, and 9 more like it: `rows` 100 µs → 50.0 µs, grid 4,096 → 64")


def test_the_short_line_leaves_out_what_went_the_other_way():
    shown, [folded] = why(result(changed("a", 0.5)))
    assert shown == ["- 🔴 `a`: `rows` 100 µs → 150 µs, grid 4,096 → 64, threads 128 → 256"]
    assert "spills 40 → 0" in folded


def test_another_kernel_or_verdict_has_its_own_line_and_another_runner_does_not():
    here = result(changed("a", 0.5), changed("b", 0.4, "columns"), changed("c", -0.5))
    shown, _ = why(here, result(changed("a", 0.2), runner="b200"))
    assert [line.partition(" 100 µs")[0] for line in shown] == [
        "- 🔴 2 cases, such as `a` on h100: `rows`",
        "- 🔴 `b` on h100: `columns`",
        "- 🟢 `c` on h100: `rows`",
    ]


def test_cases_that_one_package_has_changed_share_a_line():
    cases = [changed("a", 0.5, culprits=["triton"]), changed("b", 0.4, "columns", culprits=["triton"], tuning="t")]
    cases += [case("c", "slower", 0.3, culprits=["triton"]), changed("d", 0.2, culprits=[])]
    shown, _ = why(result(*cases, upgrades=[Upgrade("triton", "3.6", "3.7")]))
    assert [line.partition(" 100 µs")[0] for line in shown] == [
        "- 🔴 3 cases, such as `a`: triton 3.6 → 3.7; `rows`",
        "- 🔴 `d`: the code, and not triton 3.6 → 3.7; `rows`",
    ]


def test_a_native_function_is_shared_whatever_its_figures():
    function = NativeFunction("k.so", "total", True, share_before=0.9, share_after=0.95, code="changed")
    native = Native(functions=[function], samples_before=20_000, samples_after=20_000, same_python=True)
    [line] = in_terminal(result(*(case(f"a[{n}]", "slower", n, profile=Profile(native=native)) for n in (1, 2))))
    assert line.startswith("why a[2] changed, and 1 more like it: `total` 90.0 µs → 285 µs")


@pytest.mark.parametrize("kind", ["kernel", "copy"])
def test_what_moved_the_cases_way_leads(kind):
    before = [Part("kernel", "dropped", 2, 8e-5), Part(kind, "grown", 1, 1e-5)]
    after = [Part("kernel", "dropped", 1, 1e-5), Part(kind, "grown", 1, 7e-5)]
    found = causes(case("a", "slower", 0.1, profile=Profile(before, after)))
    assert [line.split("`")[1] for line in found] == ["grown", "dropped"]


def test_only_what_the_lines_leave_out_is_folded():
    def in_python(n):
        return case(f"a[{n}]", "slower", 0.9 - n / 10, profile=Profile([], [Part("function", f"f{n}", 1, 9e-5)]))

    shown, folded = why(result(*map(in_python, range(6))))
    assert (len(shown), folded) == (5, ["- `a[5]`: `f5` none → 90.0 µs, calls 0 → 1"])
    assert "case by case" not in render_markdown(result(in_python(0)))


def test_the_limits_that_were_asked_for_are_given_for_each_case():
    cases = [changed("a", 0.5), changed("b", 0.4), changed("c", 0.3)]
    cases[2].profile.after[0].limits = KernelLimits(0.45, 0.1)
    found = result(*cases)
    assert [line.partition(":")[0] for line in in_terminal(found)] == [
        "why a changed, and 1 more like it",
        "why c changed",
    ]
    assert "memory throughput 45% of peak" in why(found)[1][2]


@pytest.mark.parametrize("kind", ["kernel", "copy", "operator", "function"])
@pytest.mark.parametrize(
    ("before", "after", "times"),
    [(4e-4, 6e-4, "100 µs → 150 µs"), (1e-4, 8e-4, "25.0 µs → 200 µs"), (5e-5, 1.5e-4, "50.0 µs → 150 µs")],
)
def test_a_cause_takes_no_longer_than_its_case(kind, before, after, times):
    profile = Profile([Part(kind, "f", 1, before)], [Part(kind, "f", 1, after)])
    assert causes(case("a", "slower", 1.0, profile=profile))[0].startswith(f"`f` {times}")


def test_on_a_gpu_a_function_is_held_to_the_call_time():
    launcher = case("a", profile=Profile([], [Part("function", "tune", 1, 9e-4)]), timer="cupti")
    launcher.metrics["call_time"] = Metric("slower", 2e-4, 5e-4, 1.5)
    assert causes(launcher) == ["`tune` none → 500 µs, calls 0 → 1"]


def test_accuracy_tests_that_fail_alike_share_a_message():
    failures = [FailedTest(f"t.py::test_{n}", "no such name") for n in range(5)] + [FailedTest("t.py::odd", "1 != 2")]
    assert Summary([result(accuracy=Accuracy(0, 6, 0, failures))]).problems[-2:] == [
        "Accuracy test t.py::test_0 failed, as did t.py::test_1, t.py::test_2 and 2 more:\nno such name",
        "Accuracy test t.py::odd failed:\n1 != 2",
    ]


def test_cases_that_were_never_reached_do_not_crowd_out_those_that_were():
    unreached = [Case(f"t.py::test_late{n}", "inconclusive", None, {}, message="out of time") for n in range(300)]
    text = render_text(Summary([result(*unreached, case("early"))]))
    assert (text.count("\ninconclusive "), "early" in text) == (10, True)
    assert "… and 290 more" in text
    assert "and 299 more: out of time" in text
