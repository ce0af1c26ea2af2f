import json
import os
import random

import pytest

from perfgate.commands.calibrate import resolve
from perfgate.host import conditions
from perfgate.model.result import Metric
from perfgate.stats.distributions import rate_interval, student_t
from perfgate.stats.rule import Rule


def test_it_counts_alarms_and_catches_and_names_a_case_that_differs_between_checkouts(project, tmp_path):
    project.write(
        {
            "tests/test_odd.py": """
        import glob, os
        from clock import spend

        def test_odd(perf):
            first = os.environ["PERFGATE_CACHE"] == min(map(os.path.abspath, glob.glob("../../*/cache")))
            open(os.environ["RUNS"], "a").write(os.environ["PERFGATE_RUN"] + "\\n")
            perf(lambda: spend(1.3e-4 if first else 1e-4), threshold="10%")
        """
        }
    )
    project.env["RUNS"] = str(tmp_path / "runs")
    run = project.perfgate("calibrate", "--runs", "2", "--slowdowns", "1%,5 %", "--json", tmp_path / "found.json")
    found = json.loads((tmp_path / "found.json").read_text())
    assert (run.status, found["runs"], found["false_alarms"]) == (0, 2, 2)
    assert len(set((tmp_path / "runs").read_text().splitlines())) == 2  # each has a scratch folder of its own
    assert found["catches"] == [{"slowdown": 0.05, "caught": 2, "trials": 2}]
    assert [case["detectable"] for case in found["cases"][1:]] == pytest.approx([0.021, 0.021])
    assert "unstable: tests/test_odd.py::test_odd: two checkouts of the same code differ by +30.0%" in run.output
    assert "with a false alarm: 2 of 2 (15.8 to 100%)" in run.output


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [(["-k", "nothing"], 3, "was selected"), (["--runs", "0"], 2, "--runs"), (["--slowdowns", "5"], 2, "its sign")],
)
def test_nothing_to_calibrate(project, arguments, status, said):
    run = project.perfgate("calibrate", *arguments)
    assert (run.status, said in run.output) == (status, True)


def test_a_noisier_case_resolves_less():
    def resolved(noise):
        draw = random.Random(1)
        runs = [Metric("unchanged", 1, 1, threshold=0.02, rounds=[draw.gauss(0, noise) for _ in range(60)])]
        return resolve("case", "time", runs, rule=Rule(jobs=1, family=10))

    quiet, noisy = resolved(0.004), resolved(0.08)
    assert 0.02 < quiet.detectable <= 0.03 < 0.05 < noisy.detectable <= 0.15
    assert (quiet.unstable, "varies by" in noisy.unstable) == ("", True)


def test_a_bias_that_lasts_one_check_is_named_though_its_sign_changes():
    def resolved(bias):
        changes = [bias * sign for sign in (1, -1, 1, -1, 0)]
        runs = [Metric("unchanged", 1, 1, c, c - 0.003, c + 0.003, 0.02, rounds=[c] * 6) for c in changes]
        return resolve("case", "time", runs, rule=Rule(jobs=1, family=1)).unstable

    assert (resolved(0.002), "in 4 of 5 runs all of one side was off, by up to 1.5%" in resolved(0.015)) == ("", True)


def test_rates_get_exact_intervals():
    assert rate_interval(0, 100) == pytest.approx((0, 0.0362), abs=1e-4)
    assert rate_interval(95, 100) == pytest.approx((0.8872, 0.9836), abs=1e-4)


def test_students_t_is_the_tables():
    assert [student_t(freedom) for freedom in (1, 4, 58)] == pytest.approx([12.706, 2.776, 2.002], abs=1e-3)


def test_advice_on_the_machine(tmp_path, monkeypatch):
    core = min(os.sched_getaffinity(0))

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    def state(user, idle, steal, throttled):
        return {
            "proc/stat": f"cpu{core} {user} 0 0 {idle} 0 0 0 {steal} 0 0",
            "sys/fs/cgroup/cpu.stat": f"nr_periods 9\nnr_throttled {throttled}",
            f"sys/devices/system/cpu/cpu{core}/thermal_throttle/core_throttle_count": str(throttled),
        }

    write(state(5, 5, 5, 5))
    monkeypatch.setattr(conditions.time, "sleep", lambda _: write(state(5, 105, 5, 5)))
    quiet = conditions.Watch([], tmp_path)
    quiet.look_for_others()
    assert quiet.advice() == []

    write({f"sys/devices/system/cpu/cpu{core}/cpufreq/scaling_governor": "powersave\n"})
    monkeypatch.setattr(conditions.time, "sleep", lambda _: write(state(95, 105, 15, 8)))
    noisy = conditions.Watch([], tmp_path)
    noisy.look_for_others()
    expected = ["governor is powersave", "Other processes keep", "took 10%", "paused this container 3", "heat 3 times"]
    assert [said in advice for said, advice in zip(expected, noisy.advice(), strict=True)] == [True] * 5


def test_a_gpu_whose_processes_differ_more_than_a_brief_timing_allows_for_is_named():
    def resolved(noise):
        draw = random.Random(1)
        runs = [Metric("unchanged", 1e-2, 1e-2, threshold=0.02, rounds=[draw.gauss(0, noise) for _ in range(200)])]
        return resolve("case", "time", runs, Rule(jobs=1, family=1), on_device=True).unstable

    assert (resolved(0.004), "more than a brief timing allows for" in resolved(0.016)) == ("", True)
