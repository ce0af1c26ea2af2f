"""Passing is earned: no edit hides a slowdown, and a harmless one is compared like with like."""

import os
import random

import pytest

from support.disguises import disguised_slowdowns
from support.project import BENCHMARKS

A, B = "test_work[a]", "test_work[b]"
SIZED = "from clock import spend\n\ndef run(n):\n    spend(3e-8 * n)\n"


@pytest.mark.parametrize("seed", range(int(os.environ.get("PERFGATE_TEST_SEEDS", 2))))
def test_no_random_edit_hides_a_threefold_slowdown(empty, seed):
    operators = disguised_slowdowns(empty, random.Random(seed), count=16)
    run = empty.check()
    assert run.status in (1, 3)
    failing = [
        case["id"]
        for case in run.result["cases"]
        if (case["verdict"] == "slower" or case.get("incomplete")) and not case.get("report_only")
    ]
    hidden = [operator for operator in operators if not any(operator.name in case for case in failing)]
    assert [(operator.name, operator.style, operator.disguises) for operator in hidden] == []


def benchmark(name, module, call="run(3000)"):
    return f"import {module}\n\ndef test_{name}(perf):\n    perf(lambda: {module}.{call})\n"


def test_harmless_edits_are_compared_and_pass(project):
    record = "import dataclasses\n@dataclasses.dataclass\nclass Config:\n    n: int\nWIDTH = 4\n"
    by_record = """
        import pytest, records, sized

        @pytest.mark.parametrize("c", [records.Config(3000)], ids=["small"])
        def test_record(perf, c):
            perf(lambda: sized.run(c.n), bytes=c.n * records.WIDTH)
        """
    project.write({"sized.py": SIZED, "old.py": SIZED, "wider.py": SIZED, "records.py": record})
    project.write({"tests/test_record.py": by_record, "tests/test_larger.py": benchmark("larger", "sized")})
    project.write({"tests/test_old.py": benchmark("moved", "old"), "tests/test_wider.py": benchmark("wider", "wider")})
    project.write({"pixi.lock": "numpy 1"}).commit()

    project.edit("tests/test_larger.py", "3000", "6000")
    project.git("rm", "-q", "old.py", "tests/test_old.py")
    project.write({"new.py": SIZED, "tests/test_new.py": benchmark("moved", "new"), "pixi.lock": "numpy 2"})
    project.edit("records.py", "int\nWIDTH = 4", "int\n    verbose: bool = False\nWIDTH = 8")
    project.edit("wider.py", "run(n)", "run(n, mode)")
    project.edit("tests/test_wider.py", "3000", "3000, mode='fast'")
    run = project.check()
    verdicts = {case["id"].removeprefix("tests/"): case["verdict"] for case in run.result["cases"]}
    assert (run.status, verdicts.pop("test_old.py::test_moved")) == (0, "removed")
    assert (len(verdicts), set(verdicts.values())) == (6, {"unchanged"})
    assert run.cases["test_larger"]["metrics"]["time"]["before"] == pytest.approx(6000 * 3e-8)
    assert [name for name, case in run.cases.items() if case.get("new_work")] == ["test_larger", "test_wider"]
    for said in ("compared with tests/test_old.py::test_moved", "bytes= was 12000", "pixi.lock changed in ways"):
        assert said in run.output


def test_what_cannot_be_compared_is_incomplete_until_its_baseline_is_committed(project):
    project.write({"sized.py": SIZED, "tests/test_sized.py": benchmark("sized", "sized")}).commit()
    project.edit("sized.py", "def run", "def go")
    project.edit("tests/test_sized.py", "run(3000)", "go(1000)")
    run = project.check("-k", "sized")
    assert (run.status, run.verdicts) == (3, {"test_sized": "incomparable"})
    assert "its inputs held 3000 and now hold 1000, so it was not compared" in run.output
    assert project.perfgate("update-baselines", "--base", "main", "-k", "sized").status == 0
    run = project.check("-k", "sized")
    assert (run.status, run.cases["test_sized"]["reason"]) == (0, "accepted")


def test_a_kernel_inside_its_benchmark_file_is_the_code_under_test(empty):
    text = """
        import sys, types
        clock = sys.modules["clock"] = types.SimpleNamespace(now=0.0)

        def kernel(n):
            clock.now += 3e-8 * n

        def test_slower(perf):
            perf(lambda: kernel(3000))

        def other(n):
            clock.now += 2e-8 * n

        def test_larger(perf):
            perf(lambda: other(4000))

        def test_both(perf):
            perf(lambda: kernel(6000))
        """
    empty.write({"test_it.py": text}).commit()
    empty.write({"test_it.py": text.replace("3e-8", "9e-8").replace("4000", "8000").replace("6000", "2000")})
    assert empty.check().verdicts == {"test_slower": "slower", "test_larger": "unchanged", "test_both": "incomparable"}


@pytest.mark.parametrize(
    ("gated_already", "status", "said"),
    [(False, 0, "adopts the gate as report-only"), (True, 1, "fail_on drops changed, incomplete, slower, wrong")],
)
def test_a_first_configuration_sets_no_limits_but_may_adopt_the_gate_as_report_only(
    project, gated_already, status, said
):
    project.write({".github/workflows/ci.yml": "uses: org/perfgate@v1" if gated_already else ""}).commit()
    project.configure("threshold: 900%\nfail_on: []").cost(a=3)
    run = project.check("-k", "a]")
    assert (run.status, run.verdicts) == (status, {A: "slower"})
    assert said in run.output
    assert "threshold 2% → 900%" in run.output


def test_work_that_a_call_only_promises_is_done_and_timed(project):
    lazy = """
        import asyncio, concurrent.futures, kernel

        async def coroutine():
            await asyncio.sleep(0)
            return kernel.work("a")

        def generator():
            yield kernel.work("a")

        async def both():
            yield kernel.work("a")

        def test_coroutine(perf):
            assert perf(coroutine, reference=lambda: "A") == "A"

        def test_inside_a_loop(perf):
            async def test():
                perf(coroutine)
            asyncio.run(test())

        def test_generator(benchmark):
            assert next(benchmark(generator)) == "A"

        def test_async_generator(perf):
            perf(both, reference=lambda: ["A"])

        def test_map(perf):
            perf(lambda: map(kernel.work, "a"), reference=generator)

        def test_future(perf):
            with concurrent.futures.ThreadPoolExecutor(1) as pool:
                assert perf(lambda: pool.submit(kernel.work, "a")).result(0) == "A"
        """
    project.write({"tests/test_work.py": lazy}).commit()
    project.cost(a=3)
    run = project.check()
    assert [case["change"] for case in run.cases.values()] == pytest.approx([2.0] * 6)
    assert set(run.verdicts.values()) == {"slower"}


def test_an_env_that_skips_a_case_on_both_sides_does_not_excuse_it(project):
    skipping = "    if name == 'a' and __import__('os').environ.get('QUICK'): pytest.skip('quick')\n    perf("
    project.write({"tests/test_work.py": BENCHMARKS.replace("    perf(", skipping)}).configure("").commit()
    run = project.configure("env: {QUICK: 1}").check()
    assert (run.status, run.verdicts) == (3, {A: "skipped", B: "unchanged"})
