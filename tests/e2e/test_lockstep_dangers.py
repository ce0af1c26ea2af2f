"""What the sides' running at once, and its shortcuts, must not hide or cause."""

import pytest

ONE_TEST = "import kernel\n\ndef test_work(perf):\n    perf(lambda: kernel.work('a'), reference='a'.upper)\n"
COUNTING = """
import plugin
from clock import spend

calls = [0]

def work(name):
    spend(1e-4)
    calls[0] += 1
    {}
    return name.upper()
"""
TIMING = "import time\ndef time_it(fn):\n    start = time.perf_counter(); fn(); return time.perf_counter() - start\n"
SCRIPTS = "scripts: bench/run.py\nhelpers:\n  - {function: 'timing:time_it', unit: s}\n"


@pytest.mark.parametrize(
    "flush",
    ["getattr(plugin, 'on_' + 'full')()", "from lazy import on_full; on_full()"],
    ids=["by name", "lazy import"],
)
def test_a_rare_cost_that_the_first_calls_do_not_reach(project, flush):
    file, text = (
        "lazy.py" if "lazy" in flush else "plugin.py",
        "from clock import spend\ndef on_full():\n    spend(1e-5)\n",
    )
    kernel = COUNTING.format(f"if calls[0] % 200 == 0: {flush}")
    project.write({"kernel.py": kernel, "plugin.py": text, "lazy.py": text, "tests/test_work.py": ONE_TEST}).commit()
    project.edit(file, "1e-5", "2e-2")
    assert project.check().verdicts == {"test_work": "slower"}


def test_a_wrong_result_that_the_first_calls_do_not_reach(project):
    kernel = COUNTING.format("if calls[0] > 500: return getattr(plugin, 'on_' + 'full')(name.upper())")
    plugin = "def on_full(text):\n    return text\n"
    project.write({"kernel.py": kernel, "plugin.py": plugin, "tests/test_work.py": ONE_TEST}).commit()
    project.edit("plugin.py", "return text", "return text * 2")
    assert project.check().verdicts == {"test_work": "wrong"}


def test_the_before_sides_file_does_not_hide_a_wrong_result(project, tmp_path):
    test = f"""
    import pathlib, kernel
    OUT = pathlib.Path({str(tmp_path / "out.txt")!r})

    def test_work(perf):
        perf(lambda: kernel.save(OUT))
        assert OUT.read_text() == "right"
    """
    kernel = "from clock import spend\ndef save(path):\n    spend(1e-4)\n    path.write_text('right')\n"
    project.write({"tests/test_work.py": test, "kernel.py": kernel}).commit()
    project.edit("kernel.py", "right", "wrong")
    for _ in range(3):  # it is a race
        assert project.check().verdicts == {"test_work": "wrong"}


def test_the_other_sides_file_does_not_make_a_result_wrong(project, tmp_path):
    test = f"""
    import pathlib, uuid, kernel
    OUT = pathlib.Path({str(tmp_path / "out.txt")!r})

    def test_work(perf):
        OUT.write_text(token := uuid.uuid4().hex)
        perf(lambda: kernel.work("a"))
        assert OUT.read_text() == token
    """
    project.write({"tests/test_work.py": test}).commit()
    project.edit_harmlessly()
    for _ in range(3):
        assert project.check().verdicts == {"test_work": "unchanged"}


def test_a_crash_on_a_cold_cache(project):
    kernel = """
    import os
    from clock import spend

    def work(name):
        spend(1e-4)
        if not os.path.exists("table.cache"):
            open("table.cache", "w").close()
            pass
        return name.upper()
    """
    project.write({"tests/test_work.py": ONE_TEST, "kernel.py": kernel}).commit()
    project.edit("kernel.py", "pass", "print(undefined)")
    assert project.check().verdicts == {"test_work": "error"}


def test_a_quick_peer_whose_callee_keeps_something(project):
    (project.root / "tests/test_work.py").unlink()
    script = """
    import sys; sys.path.insert(0, ".")
    import kernel
    from timing import time_it

    seen = []

    def run(provider):
        seen.append(kernel.work("a"))
        return seen[-1]

    for provider in ["torch", "ours"]:
        time_it(lambda: run(provider))
        assert seen.pop() == "A"
        seen.clear()
    """
    project.write({"timing.py": TIMING, "bench/run.py": script}).configure(SCRIPTS).commit()
    project.edit_harmlessly()
    assert project.check().verdicts == {"main::run[ours]": "unchanged"}


def test_a_sessions_lock_is_waited_for_once(project, tmp_path):
    test = f"""
    import fcntl, os, pytest, kernel

    @pytest.fixture(scope="session")
    def device():
        with open({str(tmp_path / "device.lock")!r}, "w") as file:
            # Timed workers do not wait, which only spares this test the waves' own patience.
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB * os.path.islink("../cache"))
            os.path.islink("../cache") or print(end="x", file=open({str(tmp_path / "locked")!r}, "a"))
            yield

    @pytest.mark.parametrize("n", range(5))
    def test_work(perf, device, n):
        perf(lambda: kernel.work("a"))
    """
    project.write({"tests/test_work.py": test}).commit()
    project.edit_harmlessly()
    run = project.check()
    assert (run.status, len((tmp_path / "locked").read_text())) == (0, 4)


def test_a_hang_is_waited_for_once(project, tmp_path):
    project.edit("tests/test_work.py", '["a", "b"]', '["a", "b", "c"]')
    project.commit()
    project.cost(c=2.0)
    hang = f"__import__('os').mkdir({str(tmp_path / 'hung')!r}); __import__('time').sleep(999)"
    project.edit("kernel.py", "    return", f"    if name == 'a': {hang}\n    return")
    run = project.check("--timeout", "10")
    assert run.verdicts == {"test_work[a]": "error", "test_work[b]": "unchanged", "test_work[c]": "slower"}
    assert "timed out" in run.cases["test_work[a]"]["message"]


def test_a_scripts_failure_is_listed_once(project):
    (project.root / "tests/test_work.py").unlink()
    script = """
    import sys; sys.path.insert(0, ".")
    import ops
    from timing import time_it

    for name in "xy":
        fn = getattr(ops, name)
        time_it(fn)
    """
    ops = "from clock import spend\ndef x():\n    spend(1e-4)\ndef y():\n    spend(2e-4)\n"
    project.write({"timing.py": TIMING, "bench/run.py": script, "ops.py": ops}).configure(SCRIPTS).commit()
    project.edit("ops.py", "spend(2e-4)", "1 / 0")
    assert project.check().verdicts == {"main::run[x-x]": "unchanged", "main::run[y-y]": "error"}
