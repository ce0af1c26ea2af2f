"""`perfgate check --base`, end to end."""

import json
import math
import subprocess

import pytest

from perfgate.worker.benchmark import Target
from perfgate.worker.meters.wall import WallMeter, core_wait_seconds, flush_cpu_caches
from support.project import BENCHMARKS

A, B = "test_work[a]", "test_work[b]"


def test_identical_code_passes(project):
    run = project.check()
    assert (run.status, run.verdicts) == (0, {A: "unchanged", B: "unchanged"})
    assert run.output.splitlines()[-1] == "Passed: 2 unchanged"
    assert run.result["format"] == 1
    assert run.result["own_files"] == 3


def test_an_uncommitted_slowdown_fails_and_is_named(project, tmp_path):
    project.cost(a=1.05, b=0.5)
    run = project.check("--markdown", tmp_path / "comment.md", "--runner", "box")
    assert (run.status, run.verdicts, run.result["runner"]) == (1, {A: "slower", B: "faster"}, "box")
    time = run.cases[A]["metrics"]["time"]
    assert (run.cases[A]["change"], time["before"], time["after"]) == pytest.approx((0.05, 1e-4, 1.05e-4))
    assert time["rounds"] == pytest.approx([math.log(1.05)] * len(time["rounds"]))
    assert "| `work[a]` | 100\xa0µs | 105\xa0µs | **+5.0%**" in (tmp_path / "comment.md").read_text()


def test_a_change_under_the_threshold_is_unchanged(project):
    project.cost(a=1.015)
    assert project.check().verdicts[A] == "unchanged"


def test_a_cost_paid_every_hundredth_call_is_seen(project):
    project.edit(
        "kernel.py",
        "def work(name):",
        "calls = 0\ndef work(name):\n    global calls\n    calls += 1\n"
        "    spend(0.002 * (name == 'a' and calls % 100 == 0))",
    )
    run = project.check()
    assert run.verdicts == {A: "slower", B: "unchanged"}
    assert run.cases[A]["change"] == pytest.approx(0.2)
    assert run.cases[A]["metrics"]["time"]["before"] == pytest.approx(1e-4)
    assert "only on some calls" in run.output


def test_the_reference_gives_the_speed_up(project):
    project.edit("tests/test_work.py", "reference=name.upper", "reference=lambda: kernel.spend(3e-4) or name.upper()")
    assert project.check("-k", "a]").cases[A]["reference_ratio"] == pytest.approx(3)


def test_a_wrong_result_fails_however_fast(project):
    project.cost(a=0.1, b=0.1)
    project.edit("kernel.py", "return name.upper()", "return 'A'")
    run = project.check()
    assert (run.status, run.verdicts) == (1, {A: "faster", B: "wrong"})
    assert "result is 'A'; the reference gives 'B'" in run.cases[B]["message"]


def test_a_result_that_goes_wrong_with_use_fails(project):
    project.edit(
        "kernel.py",
        "return name.upper()",
        "used.append(name)\n    return name.upper() if len(used) < 50 else ''\nused = []",
    )
    run = project.check("-k", "a]")
    assert (run.status, run.verdicts) == (1, {A: "wrong"})
    assert "wrong after many" in run.output


def test_a_test_that_asserts_on_its_state_sees_one_call(project):
    test = (
        "def test_it(perf):\n    seen = []\n    perf(lambda: seen.append(kernel.work('a')))\n    assert seen == ['A']"
    )
    project.write({"tests/test_work.py": f"import kernel\n{test}"}).commit()
    assert project.check().verdicts == {"test_it": "unchanged"}


def test_the_tests_own_assertion_is_an_accuracy_check(project):
    project.write(
        {"tests/test_work.py": "import kernel\ndef test_it(perf):\n    assert perf(lambda: kernel.work('a')) == 'A'\n"}
    ).commit()
    assert project.check().status == 0
    project.edit("kernel.py", "name.upper()", "name")
    run = project.check()
    assert (run.status, run.verdicts) == (1, {"test_it": "wrong"})


def test_setup_and_context_are_not_timed(project):
    project.write(
        {
            "tests/test_work.py": """
        import contextlib, kernel

        @contextlib.contextmanager
        def costly():
            kernel.spend(1.0)
            yield

        def test_it(perf):
            stack = []
            refill = lambda: kernel.spend(1.0) or stack.append("a")
            perf(lambda: kernel.work(stack.pop()), setup=refill, context=costly(), name="both")
            perf(lambda: kernel.work("a"), context=costly, name="context")
        """
        }
    )
    cases = project.check().cases
    assert [cases[f"test_it::{name}"]["metrics"]["time"]["after"] for name in ("both", "context")] == pytest.approx(
        [1e-4] * 2
    )


def test_a_cold_cache_is_flushed_before_each_call():
    events = []
    meter = WallMeter(flush=lambda: events.append("flush") or flush_cpu_caches())
    meter.slice(Target(lambda: events.append("call"), None, None), calls=2, lead_in=False)
    assert (events, len(meter.finish())) == (["flush", "call"] * 2, 1)


NAMED = """
import kernel

def test_all(perf):
    for name in NAMES:
        assert perf(lambda: kernel.work(name), name=name, reference=name.upper) in (name.upper(), None)
"""


def test_named_cases_are_matched_by_name_in_any_order(project):
    project.write({"tests/test_work.py": NAMED + "NAMES = 'abc'\n"}).commit()
    project.edit("tests/test_work.py", "'abc'", "'cdba'")
    project.cost(b=1.2)
    assert project.check().verdicts == {
        f"test_all::{name}": "slower" if name == "b" else "unchanged" for name in "abcd"
    }
    assert list(project.check("tests/test_work.py::test_all::c").cases) == ["test_all::c"]


@pytest.mark.parametrize("fault", ["raise ValueError('no')", "__import__('os').abort()"])
def test_one_broken_named_case_does_not_hide_the_next(project, fault):
    project.write({"tests/test_work.py": NAMED + "NAMES = 'abc'\n"}).commit()
    project.edit("kernel.py", "    return", f"    if name == 'b': {fault}\n    return")
    assert project.check().verdicts == {"test_all::a": "unchanged", "test_all::b": "error", "test_all::c": "unchanged"}


def test_selection(project):
    project.write(
        {"tests/test_more.py": BENCHMARKS.replace("def test_work", "@pytest.mark.comprehensive\ndef test_more")}
    ).commit()
    assert set(project.check().cases) == {A, B}
    assert set(project.check("--level", "comprehensive", "-m", "comprehensive", "-k", "b]").cases) == {"test_more[b]"}
    assert set(project.perfgate("check", "--base=main", "test_more.py::test_more[a]", cwd="tests").cases) == {
        "test_more[a]"
    }


def test_the_projects_own_pytest_options_do_not_disturb_the_workers(project):
    del project.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"]
    project.write(
        {
            "pytest.ini": "[pytest]\naddopts = -n 2 -x --lf --strict-markers\nfilterwarnings = error\n",
            "conftest.py": "import random\n"
            "def pytest_collection_modifyitems(items):\n    random.SystemRandom().shuffle(items)\n",
            "tests/test_broken.py": "def test_first(perf):\n    raise ValueError\n",
        }
    ).commit()
    assert project.check().verdicts == {"test_first": "error", A: "unchanged", B: "unchanged"}


def test_module_fixtures_are_made_once_a_worker_and_cleaned_up(project, tmp_path):
    log = tmp_path / "log"
    project.edit(
        "tests/test_work.py",
        "import kernel",
        f"""import kernel
@pytest.fixture(scope="module", autouse=True)
def resource():
    open({str(log)!r}, "a").write("+")
    yield
    open({str(log)!r}, "a").write("-")
""",
    )
    project.commit()
    project.edit_harmlessly().check()
    assert log.read_text().count("+") == log.read_text().count("-") == 2 * (1 + 6 + 1)  # a survey, a wave, an explorer


def test_the_waiting_side_is_stopped_and_no_token_reaches_a_benchmark(project):
    project.env["GITHUB_TOKEN"] = "secret"
    project.write(
        {
            "tests/test_work.py": """
        import os, pathlib, time, kernel

        def running_siblings():
            children = pathlib.Path(f"/proc/{os.getppid()}/task/{os.getppid()}/children").read_text().split()
            states = [pathlib.Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] for pid in children]
            return sum(state not in "TZ" for state in states) - 1

        def test_it(perf):
            assert "GITHUB_TOKEN" not in os.environ
            alone = lambda: any(time.sleep(0.05) or not running_siblings() for _ in range(40))
            perf(lambda: kernel.work("a"), check=alone)
        """
        }
    ).commit()
    assert project.check().verdicts == {"test_it": "unchanged"}


def test_a_base_that_has_moved_on_is_pointed_out(project):
    project.git("branch", "feature")
    project.commit()
    project.git("checkout", "-q", "feature")
    project.git("tag", "v2", "main")
    assert "v2 has commits that this branch lacks" in project.perfgate("check", "--base", "v2").output


def test_accuracy_tests_run_under_xdist_and_fail_the_gate(project):
    del project.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"]
    project.configure("accuracy: checks").write(
        {
            "checks/test_right.py": """
        import os, pytest, kernel

        def test_distributed():
            assert "PYTEST_XDIST_WORKER" in os.environ
            assert "my project" not in kernel.__file__

        def test_z():
            assert kernel.work("z") == "z"

        def test_later():
            pytest.skip("not yet")
        """
        }
    )
    run = project.check()
    assert run.status == 1
    assert run.output.splitlines()[-1] == "Failed: 2 unchanged · accuracy 1 failed, 1 passed, 1 skipped"
    assert "checks/test_right.py::test_z failed" in run.output
    assert "'Z' == 'z'" in run.output


def test_report_only_settings(project):
    project.configure("fail_on: []\noverrides:\n  - {runner: strict, cases: '*[a]', fail_on: slower}\n").commit()
    project.cost(a=1.5, b=1.5)
    lax, strict = project.check(), project.check("--runner", "strict")
    assert (lax.status, lax.output.splitlines()[-1]) == (0, "Passed, report-only: 2 slower")
    assert (strict.status, [case.get("report_only", False) for case in strict.cases.values()]) == (1, [False, True])
    assert project.check("-k", "nothing").status == 3


def test_build_time_gates_only_if_configured(project):
    project.configure("build: sleep $(cat pause)\n").write({"pause": "0"}).commit()
    project.write({"pause": "1.5"})
    run = project.check()
    assert (run.status, run.result["build_after"] > 1.5) == (0, True)
    project.configure("build: sleep $(cat pause)\nbuild_time_threshold: 50%\n")
    run = project.check()
    assert (run.status, "Build time rose" in run.output) == (1, True)


@pytest.mark.skipif(core_wait_seconds() is None, reason="this kernel does not count the wait for a core")
def test_long_calls_run_at_once_and_a_sleep_in_one_still_counts(empty, tmp_path):
    kernel = f"""
        import os, time

        def work():
            with open({str(tmp_path / "calls")!r}, "a", buffering=1) as log:
                log.write("(")
                log.flush()
                time.sleep(0.4)
                log.write(")")
    """
    empty.write({"kernel.py": kernel, "test_it.py": "import kernel\ndef test_it(perf): perf(kernel.work)"}).commit()
    empty.edit("kernel.py", "0.4", "0.7")
    assert empty.check().cases["test_it"]["change"] > 0.3
    assert "(" * 12 + ")" * 12 in (tmp_path / "calls").read_text()


LEAST = """
import pytest

import kernel


@pytest.mark.parametrize("name", {names})
def test_least(perf, name):
    perf(lambda: kernel.work(name), reference=lambda: kernel.work("peer") and name.upper(), at_least={least})
"""


def test_a_least_speed_up_binds_new_cases_and_cannot_be_lowered_with_the_code(project):
    project.cost(a=1, b=1, peer=1.5)
    project.write({"tests/test_work.py": LEAST.format(names=["a", "b"], least=1.4)}).commit()
    project.cost(a=1, b=1.2, c=1.45, peer=1.5)
    project.write({"tests/test_work.py": LEAST.format(names=["a", "b", "c"], least=1.1)})
    run = project.check()
    assert run.verdicts == {"test_least[a]": "unchanged", "test_least[b]": "slower", "test_least[c]": "slower"}
    assert "1.25× as fast as its reference, and the at_least= that it had asks for 1.4×" in run.output
    assert "1.03× as fast as its reference, and at_least= asks for 1.1×" in run.output


def test_a_threshold_for_one_run_replaces_all_others_and_json_can_go_to_standard_output(project):
    project.edit("tests/test_work.py", "bytes=1000", "threshold='20%'")
    project.configure("threshold: 30%").commit()
    project.cost(a=1.015, b=1.005)
    command = [project.python, "-m", "perfgate", "check", "--base", "main", "--threshold", "1%", "--json", "-"]
    done = subprocess.run(command, cwd=project.root, env=project.env, capture_output=True, text=True)
    assert [case["verdict"] for case in json.loads(done.stdout)["cases"]] == ["slower", "unchanged"]
    assert (done.returncode, "judged with --threshold 1%" in done.stderr) == (1, True)
    assert not (project.root / "-").exists()
    refused = project.check("--threshold", "1")
    assert (refused.status, "write it with its sign" in refused.output) == (2, True)
