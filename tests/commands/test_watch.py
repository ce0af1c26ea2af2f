"""`perfgate watch`, in a terminal."""

import os
import re
import shutil
import subprocess

import pytest

from perfgate.engine.standby import Standby
from perfgate.project.git import Repository
from perfgate.project.saves import Saves
from support.project import IS_TIMED
from support.terminal import Terminal

WAITING = "q: quit"


@pytest.fixture
def watch():
    opened = []

    def start(project, *arguments):
        opened.append((project, Terminal(project, "watch", *arguments)))
        return opened[-1][1]

    yield start
    for project, terminal in opened:
        terminal.close()
        project.assert_nothing_is_left()


def verdict(terminal):
    return re.findall(r"(?:Passed|Failed|Incomplete): [^\r]*", terminal.until(WAITING))[-1]


def test_each_save_is_judged_against_the_base_or_a_marked_variant(project, watch):
    terminal = watch(project, "-k", "test_work[a]")
    assert verdict(terminal) == "Passed: 1 unchanged"
    assert not terminal.echoes

    # The same size and the same second, which is all that Python's bytecode is checked by.
    kernel, then = project.root / "kernel.py", (project.root / "kernel.py").stat().st_mtime
    for cost, expected in [("2.0", "Failed: 1 slower"), ("0.5", "Passed: 1 faster")]:
        draft = project.root.with_name("draft")
        draft.write_text(re.sub(r'"a": ...', f'"a": {cost}', kernel.read_text()))
        os.utime(draft, (then, then))
        draft.replace(kernel)
        shown = terminal.until(WAITING)
        assert ("saved kernel.py · against HEAD" in shown, expected in shown) == (True, True)
        assert "Checking results on the before side" not in shown

    terminal.type("m")
    assert verdict(terminal) == "Passed: 1 unchanged"
    project.cost(a=0.6)
    shown = terminal.until(WAITING)
    assert ("against the variant marked at" in shown, "+20.0%" in shown) == (True, True)
    terminal.type("b")
    assert "−40.0%" in terminal.until(WAITING)
    terminal.type("q")
    assert (terminal.process.wait(), terminal.echoes) == (0, True)
    assert project.git("status", "--short", "--ignored") == "M kernel.py"


def test_mistakes_show_and_wait_and_ctrl_c_leaves_nothing(project, watch):
    project.write({"tests/test_more.py": "\n\nimport kernel\ndef test_more(perf): perf(int)"}).commit()
    terminal = watch(project, "-k", "test_work[a]")
    terminal.until(WAITING)
    project.edit("kernel.py", "def work(name):", "def work(name)")
    assert terminal.until(WAITING).count("SyntaxError") == 1
    project.edit("kernel.py", "def work(name)", "def work(name):")
    assert verdict(terminal) == "Passed: 1 unchanged"

    project.configure("treshold: 5%")
    assert "treshold" in terminal.until(WAITING)
    project.configure("threshold: 50%").cost(a=1.2)
    assert verdict(terminal) == "Passed: 1 unchanged"

    terminal.type("r")
    terminal.until("Timing")
    terminal.type("\x03")
    assert (terminal.process.wait(), terminal.echoes) == (130, True)


@pytest.mark.parametrize("demand", ["pass", "assert 'numpy' not in sys.modules"])
def test_libraries_are_imported_once_until_a_save_sets_their_variables(project, watch, tmp_path, demand):
    seen = tmp_path / "seen"
    note = f"if not {IS_TIMED}: open({str(seen)!r}, 'w').write(str('numpy' in sys.modules))"
    project.edit("kernel.py", "from clock", f"import os, sys\n{note}\nimport numpy\nfrom clock")
    project.commit()
    terminal = watch(project, "-k", "test_work[a]")
    assert (verdict(terminal), seen.read_text()) == ("Passed: 1 unchanged", "False")
    project.cost(a=2.0)
    assert (verdict(terminal), seen.read_text()) == ("Failed: 1 slower", "True")
    project.edit("kernel.py", "import numpy", f"os.environ['OPENBLAS_NUM_THREADS'] = '3'\n{demand}\nimport numpy")
    assert (verdict(terminal), seen.read_text()) == ("Failed: 1 slower", "False")


def test_a_benchmark_that_is_not_committed_runs_on_both_sides(project, watch):
    project.write({"test_new.py": "import kernel\ndef test_new(perf): perf(lambda: kernel.work('a'))"})
    terminal = watch(project, "test_new.py")
    assert verdict(terminal) == "Passed: 1 unchanged"
    project.cost(a=1.5, b=1.0)
    shown = terminal.until(WAITING)
    assert ("Failed: 1 slower" in shown, "Trying new cases" in shown) == (True, False)
    project.edit("test_new.py", "'a'", "'b'")
    assert verdict(terminal) == "Passed: 1 unchanged"


MAKEFILE = """
$(PERFGATE_SITE)/cost.so: cost.o other.o
\tcc -shared -o $@ $^
%.o: %.c
\techo $< >> "{log}"; cc -fPIC -DFACTOR=1 -c $<
"""
NATIVE = """
import ctypes, os
from clock import spend
library = ctypes.CDLL(os.environ["PERFGATE_SITE"] + "/cost.so")
def work(name):
    spend(1e-6 * library.cost())
    return name.upper()
"""


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_it_builds_what_has_changed_and_afresh_where_the_build_would_miss_that(project, watch, tmp_path):
    log = tmp_path / "compiled"
    sources = {"cost.c": '#include "cost.h"\nint cost(void) { return FACTOR * (COST + 0); }', "other.c": "int other;"}
    project.write(sources | {"cost.h": "#define COST 100", "kernel.py": NATIVE, "Makefile": MAKEFILE.format(log=log)})
    project.configure("build: make").commit()
    terminal = watch(project, "-k", "test_work[a]")
    terminal.until(WAITING)
    for edit, change, compiled in [
        (("cost.c", "+ 0", "+ 50"), "+50.0%", ["cost.c"]),
        (("cost.h", "100", "200"), "+150.0%", ["cost.c", "other.c"]),
        (("Makefile", "FACTOR=1", "FACTOR=2"), "+400.0%", ["cost.c", "other.c"]),
        (("cost.c", "return", "retrun"), "does not build", ["cost.c"]),
        (("cost.h", "200", "100"), "does not build", ["cost.c"]),
        (("cost.c", "retrun", "return"), "+200.0%", ["cost.c", "other.c"]),
    ]:
        log.write_text("")
        project.edit(*edit)
        assert change in terminal.until(WAITING)
        assert log.read_text().split() == compiled


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_a_build_that_tracks_headers_stays_incremental(project, watch, tmp_path):
    log = tmp_path / "compiled"
    sources = {"cost.c": '#include "cost.h"\nint cost(void) { return COST; }', "other.c": "int other;"}
    makefile = MAKEFILE.format(log=log) + "cost.o: cost.h"
    project.write(sources | {"cost.h": "#define COST 100", "kernel.py": NATIVE, "Makefile": makefile})
    project.configure("build: make").commit()
    terminal = watch(project, "-k", "test_work[a]")
    terminal.until(WAITING)
    log.write_text("")
    for edit in [("100", "200"), ("#define", "/* a comment */\n#define")]:
        project.edit("cost.h", *edit)
        assert "+100.0%" in terminal.until(WAITING)
    assert log.read_text().split() == ["cost.c", "cost.c"]


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_a_build_that_stamps_each_link_is_not_trusted_with_headers(project, watch, tmp_path):
    makefile = MAKEFILE.format(log=tmp_path / "compiled").replace("-shared", "-shared -Wl,--build-id=uuid")
    sources = {"cost.c": '#include "cost.h"\nint cost(void) { return COST; }', "other.c": "int other;"}
    project.write(sources | {"cost.h": "#define COST 100", "kernel.py": NATIVE, "Makefile": makefile})
    project.configure("build: make").commit()
    terminal = watch(project, "-k", "test_work[a]")
    terminal.until(WAITING)
    project.edit("cost.h", "100", "200")
    assert "+100.0%" in terminal.until(WAITING)


def test_bad_input_at_the_start_ends_it_and_keys_can_come_through_a_pipe(project):
    unknown = project.perfgate("watch", "--base", "nowhere")
    assert (unknown.status, "unknown ref" in unknown.output) == (2, True)
    process = project.start("watch", "-k", "test_work[a]", stdin=subprocess.PIPE)
    assert (process.communicate("rq")[0].count("Passed: 1 unchanged"), process.returncode) == (2, 0)


def test_logs_swap_files_and_prose_are_no_saves(project, monkeypatch):
    monkeypatch.setattr("perfgate.project.saves._LISTING_SECONDS", 0)
    project.write({"README.md": ""}).commit()
    saves = Saves(Repository(project.root))
    project.write({"watch.log": "", ".kernel.py.swp": "", "kernel.py~": "", ".#kernel.py": "", "README.md": "more"})
    assert not saves.are_waiting()
    project.write({"fresh.py": ""})
    assert saves.are_waiting()
    assert "fresh.py" in saves.take()
    assert not saves.are_waiting()
    (project.root / "clock.py").unlink()
    assert (saves.are_waiting(), saves.take()) == (True, ["clock.py"])


def test_a_waiting_worker_serves_once_and_only_where_a_new_one_would_be_like_it():
    opened, origin = [], ["first parent"]

    class Source:
        def open(self, tests, lane):
            opened.append(object())
            return opened[-1]

    standby = Standby(Source(), lambda: origin[0])
    standby.open(["a"], "lane")
    standby.refill(2)
    waiting = opened[1:]
    assert standby.open(["b"], "lane") not in waiting
    assert standby.open(["a"], "lane") is waiting.pop()
    origin[0] = "another parent"
    assert standby.open(["a"], "lane") not in waiting


def test_a_save_is_not_judged_by_what_was_compiled_for_the_last_one(project, watch):
    compiler = """
        import os, pathlib, kernel
        if not (kept := pathlib.Path(os.environ["NUMBA_CACHE_DIR"], "costs")).exists():
            kept.parent.mkdir(exist_ok=True)
            kept.write_text(repr(kernel.COST))
        kernel.COST = eval(kept.read_text())
        """
    project.write({"conftest.py": compiler}).commit()
    terminal = watch(project, "-k", "test_work[a]")
    assert verdict(terminal) == "Passed: 1 unchanged"
    project.cost(a=3)
    assert verdict(terminal) == "Failed: 1 slower"
