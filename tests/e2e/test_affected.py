"""Running only what a change touches."""

from types import SimpleNamespace

import pytest

from perfgate.changes.rules import find_affected
from perfgate.model.config import parse_config

CONFIG = """
benchmarks: bench
accuracy: checks
affected:
  - sources: "kernels/{op}.py"
    benchmarks: "bench/test_{op}.py"
    accuracy: "checks/test_{op}.py"
  - sources: [kernels/both/, "**/*.table"]
    benchmarks: [bench/test_a.py, bench/test_b.py]
  - sources: [tools, .github]
"""
FILES = {
    **{
        f"kernels/{op}.py": "from clock import spend\nCOST = {'x': 1}\ndef run(): spend(1e-4 * COST['x'])"
        for op in "ab"
    },
    **{f"bench/test_{op}.py": f"from kernels import {op}\ndef test_{op}(perf): perf({op}.run)" for op in "ab"},
    **{f"checks/test_{op}.py": "def test_it(): pass" for op in "ab"},
    "pytest.ini": "[pytest]\naddopts = --import-mode=importlib",
}


@pytest.fixture
def library(project):
    project.write(FILES).configure(CONFIG).commit()
    return project


@pytest.mark.parametrize(
    ("changed", "benchmarks", "accuracy", "everything"),
    [
        ("kernels/a.py README.md", "a", "a", False),
        ("kernels/both/deep/x.c", "ab", "all", False),
        ("x.table", "ab", "all", False),
        ("bench/test_b.py", "b", "", False),
        ("checks/test_b.py", "", "b", False),
        ("docs/conf.py tools/x.sh baselines/box/test_a.json", "", "", False),
        ("kernels/a.py kernels/without_a_benchmark.py", "a", "a", True),
        ("bench/conftest.py", "", "", True),
        ("requirements.txt", "", "", True),
        (".github/perfgate.yml", "", "", True),
    ],
)
def test_the_rules(empty, changed, benchmarks, accuracy, everything):
    root, config = empty.write(FILES).root, parse_config(CONFIG, "")
    before = SimpleNamespace(root=root, config=config, files=dict.fromkeys(FILES, b"old"))
    after = SimpleNamespace(root=root, config=config, files=before.files | dict.fromkeys(changed.split(), b"new"))
    found = find_affected(before, after)
    assert found.benchmarks == [f"bench/test_{op}.py" for op in benchmarks]
    assert found.accuracy == (["checks"] if accuracy == "all" else [f"checks/test_{op}.py" for op in accuracy])
    assert bool(found.everything) == everything
    assert find_affected(before, before) is None


def test_one_kernel_runs_its_own_tests_and_the_report_says_what_was_left_out(library):
    library.cost("kernels/a.py", x=1.2)
    run = library.check()
    assert (run.status, run.verdicts, run.result["accuracy"]["passed"]) == (1, {"test_a": "slower"}, 1)
    assert "Left out: 1 benchmark file (bench/test_b.py), the other accuracy tests" in run.output


def test_a_change_of_the_docs_passes_without_a_build(library):
    library.configure(CONFIG + "build: exit 1").commit()
    run = library.write({"README.md": "words"}).check()
    assert (run.status, run.output.splitlines()[-1]) == (0, "Passed: nothing affected")
    assert library.check("--all").status == 3


def test_a_new_operator_passes_on_its_own_new_cases(library):
    library.write({"kernels/c.py": FILES["kernels/a.py"], "checks/test_c.py": FILES["checks/test_a.py"]})
    run = library.write({"bench/test_c.py": "from kernels import c\ndef test_c(perf): perf(c.run)"}).check()
    assert (run.status, run.verdicts) == (0, {"test_c": "new"})


def test_under_a_budget_the_affected_cases_go_first(library):
    library.cost("kernels/b.py", x=1.2)
    run = library.write({"notes.txt": ""}).check("--budget", "600")
    assert list(run.verdicts.items()) == [("test_b", "slower"), ("test_a", "unchanged")]
    assert run.output.index("Timing") < run.output.rindex("Collecting")
    assert "Everything ran, because no rule of `affected` covers notes.txt" in run.output


@pytest.mark.parametrize(
    ("target", "status", "said"), [("test_gone", 1, "holds no benchmark"), ("test_b::gone", 3, "no such case")]
)
def test_a_rule_that_leads_nowhere_does_not_pass(library, target, status, said):
    library.configure(
        f"benchmarks: bench\naffected: [{{sources: kernels, benchmarks: 'bench/test_b.py::{target}'}}]"
    ).commit()
    library.cost("kernels/a.py", x=1.2)
    run = library.check()
    assert (run.status, said in run.output) == (status, True)
