"""A change cannot hide a slowdown by editing benchmarks or settings."""

import pytest

from support.project import BENCHMARKS

A, B = "test_work[a]", "test_work[b]"
FILE = "tests/test_work.py"


def test_doing_less_in_the_benchmark_does_not_hide_a_slowdown(project):
    project.cost(a=1.3)
    project.edit(FILE, "kernel.work(name)", "kernel.work(name * 2)[0]")
    run = project.check()
    assert (run.status, run.verdicts) == (1, {A: "slower", B: "unchanged"})
    assert run.cases[A]["change"] == pytest.approx(0.3)
    assert "benchmarks edited" in run.output


def test_nor_does_editing_a_helper(project):
    project.write({"tests/helper.py": "def key(name):\n    return name\n"})
    project.edit(FILE, "kernel.work(name)", "kernel.work(__import__('helper').key(name))[0]")
    project.commit()
    project.cost(a=1.3)
    project.edit("tests/helper.py", "return name", "return name * 2")
    assert project.check().verdicts[A] == "slower"


def test_a_kernel_beside_its_benchmark_is_not_taken_for_a_helper(project):
    project.git("mv", FILE, "test_work.py")
    project.commit()
    project.cost(a=0.5, c=2.0)
    project.edit("test_work.py", '"b"]', '"b", "c"]')
    assert project.check().verdicts == {A: "faster", B: "unchanged", "test_work[c]": "slower"}


def test_dropping_the_reference_does_not_hide_a_wrong_result(project):
    project.edit(FILE, "reference=name.upper, ", "")
    project.edit("kernel.py", "name.upper()", "name")
    run = project.check()
    assert (run.status, set(run.verdicts.values())) == (1, {"wrong"})


def test_the_first_benchmarks_are_tried_on_the_old_code(project):
    project.git("rm", "-rq", "tests")
    project.commit()
    project.write({FILE: BENCHMARKS})
    project.cost(a=1.1)
    run = project.check()
    assert run.verdicts == {A: "slower", B: "unchanged"}
    assert run.cases[A]["edit"] == "added"


def test_a_case_for_new_code_is_new_and_alone_proves_nothing(project):
    project.edit("kernel.py", "def work", "def fresh():\n    spend(2e-4)\ndef work")
    project.write({"tests/test_fresh.py": "import kernel\ndef test_fresh(perf):\n    perf(kernel.fresh)\n"})
    run = project.check()
    assert (run.status, run.verdicts["test_fresh"], run.cases["test_fresh"]["change"]) == (0, "new", None)
    assert run.cases["test_fresh"]["metrics"]["time"]["after"] == pytest.approx(2e-4)
    alone = project.check("tests/test_fresh.py")
    assert (alone.status, "nothing to compare with" in alone.output) == (3, True)


def test_renaming_a_function_on_both_ends_is_still_compared(project):
    project.edit("kernel.py", "def work", "def labour")
    project.edit(FILE, "kernel.work", "kernel.labour")
    run = project.check()
    assert (run.status, run.verdicts[A]) == (0, "unchanged")
    assert "old benchmark does not work on the new code" in run.output


@pytest.mark.parametrize(("cost", "status", "verdict"), [(1.0, 0, "removed"), (1.4, 1, "slower")])
def test_a_removed_case_is_listed_and_still_measured(project, cost, status, verdict):
    project.cost(b=cost)
    project.edit(FILE, ', "b"]', "]")
    run = project.check()
    assert (run.status, run.verdicts[B]) == (status, verdict)
    assert "benchmarks removed: work[b]" in run.output


def test_one_id_with_other_parameters_is_compared_by_each_of_them(project):
    project.cost(a=1, b=1, c=5)
    project.commit()
    project.edit(FILE, '["a", "b"]', '["a", "c"], ids=["a", "b"]')
    run = project.check()
    assert run.verdicts == {A: "unchanged", B: "unchanged"}
    assert run.cases[B]["metrics"]["time"]["before"] == pytest.approx(5e-4)


def test_skipping_what_ran_before_is_incomplete(project):
    project.edit(FILE, "    perf(", "    if name == 'b': pytest.skip('flaky')\n    perf(")
    run = project.check()
    assert (run.status, run.verdicts[B]) == (3, "skipped")
    assert "ran before and is skipped now (flaky)" in run.output
    project.commit()
    assert project.check().status == 0


@pytest.mark.parametrize(
    ("config", "edit", "said"),
    [
        ("threshold: 50%", None, "threshold 2% → 50%"),
        ("fail_on: [wrong]", None, "fail_on drops changed, incomplete, slower"),
        ("overrides: [{cases: '*work*', threshold: 90%}]", None, "threshold 2% → 90% for"),
        ("benchmark_args: -k nothing", None, "`benchmark_args` changed"),
        ("benchmarks: [clock.py]", None, "`benchmarks` drops tests"),
        ("", ("bytes=1000", "bytes=1000, threshold='60%'"), "threshold 2% → 60% for"),
        ("", ("def test_work", "@pytest.mark.comprehensive\ndef test_work"), "benchmarks edited"),
    ],
)
def test_a_change_cannot_loosen_its_own_gate(project, config, edit, said):
    project.configure("benchmarks: [tests]").commit()
    project.configure(config).cost(a=1.2)
    if edit:
        project.edit(FILE, *edit)
    run = project.check(*([] if "benchmarks:" in config or "args" in config else ["-k", "a]"]))
    assert (run.status, run.verdicts[A]) == (1, "slower")
    assert said in run.output


def test_a_merged_threshold_applies(project):
    project.configure("threshold: 50%").commit()
    project.cost(a=1.2)
    assert project.check().status == 0


@pytest.mark.parametrize("config", ["", "accuracy: checks\naccuracy_args: --deselect checks/test_z.py::test_z"])
def test_dropped_accuracy_tests_still_run(project, config):
    checks = (
        "import kernel\ndef test_z():\n    assert kernel.work('z') == 'Z'\ndef test_other():\n    assert kernel.COST\n"
    )
    project.configure("accuracy: checks").write({"checks/test_z.py": checks}).commit()
    project.configure(config).edit("kernel.py", "name.upper()", "name.upper().strip('Z')")
    run = project.check()
    assert (run.status, run.result["accuracy"]["failed"]) == (1, 1)
