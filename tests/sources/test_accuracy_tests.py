"""The configured accuracy tests cannot be emptied by accident."""

import pytest

ONLY_ACCURACY = "accuracy: checks\naccuracy_args: -n 0\naffected: [{sources: fast.py, accuracy: checks}]"
NEEDS_FAST = "import pytest\ndef test_fast():\n    assert pytest.importorskip('fast')\n"
FILE_NEEDS_FAST = "import pytest\nfast = pytest.importorskip('fast')\ndef test_file():\n    assert fast\n"
SKIPPED = "import pytest\ndef test_never():\n    pytest.skip('no such hardware')\n"
CRASHES_WITH_FAST = "import os, pytest\ndef test_crash():\n    pytest.importorskip('fast')\n    os._exit(1)\n"
UNCOLLECTED_WITH_FAST = "import pytest\npytest.importorskip('fast').missing\n"
PASSES = "def test_passes():\n    assert __import__('clock')\n"


@pytest.mark.parametrize(
    ("files", "status", "said"),
    [
        (
            [NEEDS_FAST, FILE_NEEDS_FAST, SKIPPED, PASSES, UNCOLLECTED_WITH_FAST],
            3,
            "are skipped now: checks/test_0.py::test_fast, checks/test_1.py::test_file. Let",
        ),
        ([CRASHES_WITH_FAST, NEEDS_FAST, PASSES], 3, "unknown whether they ran before: Accuracy test"),
        ([SKIPPED], 3, "Every accuracy test was skipped"),
        ([SKIPPED, PASSES], 0, "accuracy 1 passed, 1 skipped"),
    ],
    ids=["newly", "unknown", "all", "as before"],
)
def test_skipped(project, files, status, said):
    project.write({"fast.py": "", **{f"checks/test_{number}.py": text for number, text in enumerate(files)}})
    project.configure(ONLY_ACCURACY).commit()
    run = project.write({"fast.py": "import not_installed"}).check()
    assert (run.status, said in run.output) == (status, True)


def test_a_rule_that_names_no_accuracy_tests_leaves_none_out(project):
    project.write({"checks/test_z.py": "import kernel\ndef test_z():\n    assert kernel.work('z') == 'Z'\n"})
    rule = "{sources: kernel.py, benchmarks: 'tests/test_work.py::test_work[a]'}"
    project.configure(f"accuracy: checks\naccuracy_args: -n 0\naffected: [{rule}]").commit()
    project.edit("kernel.py", "name.upper()", "name.upper().strip('Z')")
    run = project.check()
    assert (run.status, run.result["accuracy"]["failed"]) == (1, 1)


def test_a_second_run_does_not_erase_a_failure(project, tmp_path):
    mark = str(tmp_path / "ran")
    flaky = f"""
        import os

        def test_it():
            seen = os.path.exists({mark!r})
            os.makedirs({mark!r}, exist_ok=True)
            assert seen
        """
    rule = "{sources: kernel.py, benchmarks: tests, accuracy: checks/test_it.py}"
    project.write({"checks/test_it.py": flaky})
    project.configure(f"accuracy: checks\naccuracy_args: -n 0\naffected: [{rule}]").commit()
    project.write({"uncovered.py": ""}).cost(a=1)
    run = project.check("--budget", "600", "-k", "a]")
    assert run.output.count("Running the accuracy tests") == 2
    assert (run.status, run.result["accuracy"]["failed"]) == (1, 1)
