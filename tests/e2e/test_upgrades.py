import json
import os
import shutil
from pathlib import Path

import iniconfig
import pytest

from support.project import CLOCK
from support.wheels import Index, sha256_of

BENCHMARKS = """
import first
import second
from clock import spend


def test_first(perf):
    perf(lambda: (spend(1e-4 * first.COST), first.RESULT)[1])


def test_second(perf):
    perf(lambda: spend(1e-4 * second.COST))
"""
OWN_BENCHMARK = "import kernel\ndef test_own(perf):\n    perf(kernel.work)"
KERNEL = "from clock import spend\nCOST = 1.0\ndef work():\n    spend(1e-4 * COST)"


def costing(cost, result=1.0):
    return f"COST, RESULT = {cost}, {result}\n"


@pytest.fixture
def index(empty):
    """The shared environment has `first` 2.0, which is slow, and `second` 1.0."""
    index = Index(empty)
    index.release("first", "1.0", costing(1.0))
    index.release("first", "2.0", costing(2.0), installed=True)
    index.release("second", "1.0", costing(1.0), installed=True)
    empty.write({"clock.py": CLOCK, "tests/test_k.py": BENCHMARKS})
    return index


def move(project, before, after, file="requirements.txt"):
    project.write({file: before}).commit()
    project.write({file: after})


def upgrades(run):
    return [(one["name"], one["before"], one["after"]) for one in run.result.get("upgrades", [])]


def test_a_moved_pin_is_measured_named_and_kept(empty, index):
    move(empty, "first==1.0\nunloaded==1.0", "first==2.0\nunloaded==2.0")
    shared = sorted(index.site.rglob("*.py"))
    first = empty.check()
    assert (first.status, first.verdicts) == (1, {"test_first": "slower", "test_second": "unchanged"})
    assert first.cases["test_first"]["change"] == pytest.approx(1.0)
    assert (upgrades(first), index.laid) == ([("first", "1.0", "2.0")], ["first-1.0"])
    assert "why first changed: first 1.0 → 2.0" in first.output
    assert "requirements.txt" not in first.output
    assert sorted(index.site.rglob("*.py")) == shared

    [laid] = index.kept.glob("*/site-packages/first/__init__.py")
    shutil.rmtree(index.folder)
    assert empty.check().verdicts == first.verdicts
    laid.write_text(costing(2.0))
    assert empty.check().status == 3  # damaged, and not to be had again


def test_a_pin_that_no_case_loads_costs_nothing(empty, index):
    index.release("tool", "2.0", installed=True)
    move(empty, "tool==1.0\nabsent==1\npygments==1", "tool==2.0\nabsent==2\npygments==2")
    empty.configure("affected: auto\naccuracy: tests/test_plain.py").write(
        {"tests/test_plain.py": "def test(): assert 1"}
    )
    empty.git("add", ".github", "tests")
    empty.git("commit", "-qm", "configure")
    run = empty.check()
    assert (run.status, upgrades(run), index.laid) == (0, [], [])
    assert [case["code"] for case in run.cases.values()] == ["same", "same"]
    assert empty.check().result["idle"] == "nothing affected"

    empty.write({"requirements.txt": "first==1.0"})
    assert empty.check().verdicts == {"test_first": "faster", "test_second": "unchanged"}


@pytest.mark.skipif("PERFGATE_NEWEST_PYTHON" not in os.environ, reason="needs a Python without pytest's plugins")
def test_a_plugin_that_the_gate_stands_in_for_is_not_fetched_when_a_change_adds_it(empty, index):
    move(empty, "first==2.0", "first==2.0\npytest-benchmark\npytest-codspeed")
    run = empty.check("--python", os.environ["PERFGATE_NEWEST_PYTHON"])
    assert (run.status, upgrades(run), set(run.verdicts.values())) == (0, [], {"unchanged"})


def test_a_package_that_is_first_imported_in_a_case_counts_and_accuracy_tests_get_it(empty, index):
    late = "from clock import spend\ndef test_late(perf):\n    import first\n    perf(lambda: spend(1e-4 * first.COST))"
    empty.write(
        {"tests/test_k.py": late, "checks/test_a.py": "def test():\n    import first\n    assert first.COST == 1"}
    )
    move(empty.configure("accuracy: checks"), "first==2.0", "first==1.0")
    run = empty.check()
    assert (run.status, run.verdicts, run.result["accuracy"]["passed"]) == (0, {"test_late": "faster"}, 1)


def test_a_side_whose_packages_cannot_be_had_makes_the_run_incomplete(empty, index):
    move(empty, "first==0.5", "first==2.0")
    run = empty.check()
    assert run.status == 3
    assert "The before side" in run.output
    assert "cannot have its packages: first==0.5" in run.output
    assert "no version of first==0.5" in run.output


def test_no_accuracy_test_runs_once_the_after_side_cannot_have_its_packages(empty, index, tmp_path):
    empty.write({"checks/test_a.py": f"def test():\n    open({str(tmp_path / 'ran')!r}, 'w').close()"})
    move(empty.configure("accuracy: checks"), "first==2.0", "first==0.5")
    run = empty.check()
    assert (run.status, (tmp_path / "ran").exists()) == (3, False)
    assert "The after side cannot have its packages: first==0.5" in run.output


def test_a_dependency_that_the_change_drops_is_there_for_the_before_side(empty, index):
    index.release("quick", "1.0")
    kernel = "try:\n    import quick\n    COST = 1.0\nexcept ImportError:\n    COST = 3.0"
    empty.write({"kernel.py": KERNEL.replace("COST = 1.0", kernel), "tests/test_k.py": OWN_BENCHMARK})
    move(empty, "quick==1.0", "")
    run = empty.check()
    assert (run.verdicts, upgrades(run)) == ({"test_own": "slower"}, [("quick", "1.0", "")])


def test_of_several_upgrades_and_the_code_each_case_gets_its_own_culprit(empty, index):
    index.release("second", "3.0", costing(1.0) + "import helper\nCOST = helper.COST", requires=["helper>=2"])
    index.release("helper", "2.0", costing(1.5))
    index.release("helper", "2.1", costing(9.0))
    empty.write({"kernel.py": KERNEL, "tests/test_own.py": OWN_BENCHMARK})
    move(empty, "first==1.0\nsecond==1.0", "first==2.0\nsecond==3.0\nhelper==2.0")
    empty.edit("kernel.py", "1.0", "1.3")
    run = empty.check()
    assert {name: (round(case["change"], 2), case["culprits"]) for name, case in run.cases.items()} == {
        "test_first": (1.0, ["first"]),
        "test_second": (0.5, ["second", "helper"]),
        "test_own": (0.3, []),
    }
    assert "why own changed: the code, and not first 1.0 → 2.0" in run.output


def test_with_compares_the_working_tree_with_itself_and_checks_results(empty, index):
    index.release("first", "3.1", costing(2.0, result=2.0))
    index.release("second", "1.5", costing(1.5))
    empty.commit()
    empty.edit("tests/test_k.py", "1e-4 * second", "2e-4 * second")  # on both sides
    run = empty.perfgate("check", "--with", "first==3.*", "--with", "second")
    assert (run.status, upgrades(run)) == (1, [("first", "2.0", "3.1"), ("second", "1.0", "1.5")])
    assert (run.cases["test_first"]["culprits"], bool(run.cases["test_first"]["changed"])) == (["first"], True)
    assert (run.cases["test_second"]["culprits"], run.cases["test_second"]["change"]) == (
        ["second"],
        pytest.approx(0.5),
    )
    assert "Reproduce: perfgate check '--with=first==3.*' --with=second tests/" in run.output
    assert "update-baselines" not in run.output
    saved = shutil.copy(empty.result_file, index.folder / "result.json")
    assert empty.perfgate("update-baselines", "--from", saved).status == 2

    index.release("second", "1.6", costing(1.0))
    assert upgrades(empty.perfgate("check", "--with", "second", "-k", "second")) == [("second", "1.0", "1.6")]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--with", "first==7"], "no version of first==7"),
        (["--with", "first=7"], "is no requirement"),
        (["--with-env", "CFLAGS"], "takes NAME=VALUE"),
        (["--with", "first", "--stored"], "--stored has only one"),
    ],
)
def test_a_wish_that_cannot_be_met_is_bad_input(empty, index, arguments, said):
    empty.commit()
    run = empty.perfgate("check", *arguments)
    assert (run.status, said in run.output) == (2, True)


def test_a_variable_reaches_the_after_sides_build_and_run(empty):
    kernel = KERNEL.replace("1.0", "float(open('built').read()) * float(__import__('os').environ.get('RUN', 1))")
    empty.write({"clock.py": CLOCK, "kernel.py": kernel, "tests/test_k.py": OWN_BENCHMARK})
    empty.configure("build: echo ${BUILD:-1} > built").commit()
    run = empty.perfgate("check", "--with-env", "BUILD=2", "--with-env", "RUN=1.1", "--with-env", "IDLE=1")
    assert (run.cases["test_own"]["change"], run.cases["test_own"]["culprits"]) == (pytest.approx(1.2), ["BUILD"])
    assert "why own changed: BUILD=2" in run.output


def test_a_build_has_the_packages_that_it_names_and_a_package_of_pytests_can_differ(empty, index):
    sources = {f"iniconfig/{file.name}": file.read_text() for file in Path(iniconfig.__path__[0]).glob("*.py")}
    sources["iniconfig/__init__.py"] += "\nCOST = 1.5"
    index.release("iniconfig", "99", files=sources)
    kernel = KERNEL.replace("1.0", "float(open('built').read()) * getattr(iniconfig, 'COST', 1)")
    empty.write({"kernel.py": f"import iniconfig\n{kernel}", "tests/test_k.py": OWN_BENCHMARK})
    move(
        empty.configure("build: python -c 'import first; print(first.COST)' > built"),
        "first==1.0",
        "first==2.0\niniconfig==99",
    )
    assert empty.check().cases["test_own"]["change"] == pytest.approx(2.0)


def test_the_environment_setting_replaces_the_pins_or_turns_them_off(empty, index):
    move(empty, "first==1.0", "first==2.0")
    empty.configure("environment: false")
    run = empty.check()  # the base's setting binds too
    assert (run.verdicts["test_first"], "`environment` changed" in run.output) == ("slower", True)

    move(empty, "first==1.0", "first==2.0")
    assert empty.check().verdicts["test_first"] == "unchanged"

    empty.configure(f"environment: python -m zipfile -e {index.folder}/first-$(cat own)-*.whl $PERFGATE_SITE")
    move(empty, "1.0", "2.0", file="own")
    assert empty.check().verdicts == {"test_first": "slower", "test_second": "unchanged"}


def test_a_forks_dependencies_enter_no_cache_and_a_locks_hashes_are_checked(empty, index):
    def lock(version, digest):
        wheel = index.folder / f"first-{version}-py3-none-any.whl"
        files = f'wheels = [{{url = "{wheel.as_uri()}", hashes = {{sha256 = "{digest or sha256_of(wheel)}"}}}}]'
        return f'lock-version = "1.0"\n[[packages]]\nname = "first"\nversion = "{version}"\n{files}'

    move(empty, lock("2.0", None), lock("1.0", None), file="pylock.toml")
    event = index.site / "event.json"
    event.write_text(json.dumps({"pull_request": {"head": {"repo": {"full_name": "a/fork"}}}}))
    empty.env |= {"GITHUB_EVENT_NAME": "pull_request", "GITHUB_EVENT_PATH": str(event), "PIP_FIND_LINKS": ""}
    empty.env["HOME"] = str(home := index.site.with_name("home"))
    assert empty.check().verdicts["test_first"] == "faster"
    assert [path.name for path in index.kept.parents[1].rglob("*")] == ["perfgate", "a-fork-ran-here"]
    assert not home.exists()

    empty.write({"pylock.toml": lock("1.0", "0" * 64)})
    run = empty.check()
    assert (run.status, "Hash mismatch" in run.output) == (3, True)


def test_bisect_searches_releases_and_follows_pins_through_commits(empty, index):
    for minor in range(1, 8):
        index.release("first", f"1.{minor}", costing(1.0 if minor < 6 else 2.0))
    empty.write({"requirements.txt": "first==1.0"}).commit()
    run = empty.perfgate("bisect", "first==1.0", "2.0")
    assert (run.status, "First slow release, of 8: first==1.6" in run.output) == (0, True)
    assert empty.perfgate("bisect", "first==0.1", "first==2.0").status == 2

    commits = [empty.write({"requirements.txt": f"first=={version}"}).commit() for version in ("1.5", "1.7", "2.0")]
    assert f"First slow commit: {commits[1]}" in empty.perfgate("bisect", "HEAD~3", "HEAD", "-k", "first").output
