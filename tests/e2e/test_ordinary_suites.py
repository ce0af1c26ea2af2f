"""Suites that pass under plain pytest pass under the gate."""

import pytest

A, B = "test_work[a]", "test_work[b]"


def test_what_tests_usually_do_around_a_benchmark(project, tmp_path):
    for plugin in ("pytest_timeout", "pytest_cov", "freezegun", "numpy"):
        pytest.importorskip(plugin)
    (notes := tmp_path / "notes").mkdir()
    tests = f"""
        import atexit, os, signal, time
        import coverage, freezegun, numpy, pytest
        import kernel

        def note(kind, text):
            print(text, file=(file := open(os.path.join({str(notes)!r}, kind), "a")))
            file.close()

        note("imports", numpy.random.rand())
        atexit.register(note, "exits", "")

        def test_cleans_up(perf):
            os.mkdir(folder := os.path.join({str(notes)!r}, "held"))
            perf(lambda: kernel.work("a"), name="first")
            perf(lambda: kernel.work("a"), name="second")
            os.rmdir(folder)

        @pytest.mark.timeout(0.001)
        def test_limited(perf):
            note("draws", numpy.random.rand())
            signal.alarm(1000)
            perf(lambda: kernel.work("a"), check=lambda: not signal.alarm(0) and not coverage.Coverage.current())

        def test_frozen(perf):
            with freezegun.freeze_time("2021-03-04"):
                perf(lambda: kernel.work("a"))
        """
    settings = "[pytest]\nfilterwarnings = error\naddopts = -p pytest_timeout -p pytest_cov.plugin --cov=kernel"
    project.write({"tests/test_work.py": tests, "pytest.ini": f"{settings} --cov-fail-under=100"})
    project.write({"checks/test_it.py": "def test_it():\n    assert __import__('clock')\n"})
    project.configure("benchmarks: tests\naccuracy: checks\naccuracy_args: -n 0").commit()
    run = project.check()
    assert (run.status, list(run.verdicts.values())) == (0, ["unchanged"] * 4)
    assert run.cases["test_frozen"]["first_call_after"] > 0
    assert not (notes / "held").exists()
    imports, draws = ((notes / kind).read_text().split() for kind in ("imports", "draws"))
    assert (len(set(imports)), len(set(draws))) == (1, 1)
    assert len(imports) >= (notes / "exits").read_text().count("\n") >= 14


def test_a_port_that_is_taken_on_import(project, tmp_path):
    name = str(tmp_path)[-90:]
    project.edit(
        "tests/test_work.py",
        "import kernel",
        f"import kernel, socket\n(held := socket.socket(socket.AF_UNIX)).bind('\\0' + {name!r})",
    )
    project.commit()
    project.cost(a=1.1)
    assert project.check("-k", "a]").verdicts == {A: "slower"}


IN_ORDER = "STEPS = []\n" + "".join(
    f"def test_{n}():\n    STEPS.append(0)\n    assert len(STEPS) == {n + 1}\n" for n in range(8)
)
UNSTABLE_IDS = "import os, pytest\n@pytest.mark.parametrize('n', [os.getpid()])\ndef test_it(n):\n    assert n\n"
ALONE = "import os\ndef test_it():\n    assert 'PYTEST_XDIST_WORKER' not in os.environ\n"


@pytest.mark.parametrize(
    ("tests", "settings", "passed"),
    [(IN_ORDER, "", 8), (UNSTABLE_IDS, "", 1), (ALONE, "addopts = -n 0", 1)],
    ids=["in order", "ids that vary", "asked for by the project"],
)
def test_accuracy_tests_that_cannot_be_spread(project, tests, settings, passed):
    project.write({"checks/test_it.py": tests, "checks/pytest.ini": f"[pytest]\n{settings}"})
    project.configure("accuracy: checks\naffected: [{sources: kernel.py, accuracy: checks}]").commit()
    project.cost(a=1)
    run = project.check()
    assert (run.status, run.result["accuracy"]) == (0, {"passed": passed, "failed": 0, "skipped": 0})
