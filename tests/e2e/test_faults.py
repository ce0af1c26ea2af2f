"""Bad input, and benchmarks that misbehave. `Project.perfgate` checks after each that nothing is left or changed."""

import os
import pty
import re
import shutil
import signal
import subprocess
import sys
import time

import pytest

from perfgate import Options, Progress, check, status_of
from support.project import IS_TIMED

A, B = "test_work[a]", "test_work[b]"


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--base", "mian"], "unknown ref 'mian'; check the spelling"),
        (["--base", "--help-me"], "unknown ref"),
        (["--base", ""], "unknown ref"),
        (["--base", "main", "--stored"], "give one of them"),
        (["--base", "main", "nowhere"], "no such file or folder: nowhere"),
        (["--base", "main", "/"], "outside the repository"),
        (["--base", "main", "--python", "no-such-python"], "no such executable"),
        (["--base", "main", "--python", "true"], "does not run as Python 3"),
        (["--base", "main", "--budget", "0"], "--budget must be a number above zero"),
        (["--base", "main", "--budget", "nan"], "--budget must be a number above zero"),
        (["--base", "main", "-k", "a and"], "Wrong expression"),
        (["--base", "main", "--markdown", "kernel.py/comment.md"], "cannot write"),
        (["--level", "all"], "'all' is not one of"),
    ],
)
def test_bad_usage(project, arguments, said):
    run = project.perfgate("check", *arguments)
    assert (run.status, run.result) == (2, None)
    assert said in run.output


def test_no_repository_and_no_commit(empty):
    assert "no commit yet" in empty.check().output
    shutil.rmtree(empty.root / ".git")
    run = empty.check()
    assert (run.status, "not in a git repository" in run.output) == (2, True)


@pytest.mark.parametrize(
    ("file", "text", "said"),
    [
        (".github/perfgate.yml", "treshold: 2%", "did you mean `threshold`?"),
        (".github/perfgate.yml", "benchmarks: [gone]", "lists gone, which is missing"),
        (".github/perfgate.yaml", "threshold: 2%", "rename it"),
        ("baselines/box/test_work.json", '{"format": 1, "cases": [', "baselines/box/test_work.json is broken"),
    ],
)
def test_broken_files(project, file, text, said):
    run = project.write({file: text}).check()
    assert (run.status, said in run.output) == (2, True)


def test_a_change_may_repair_a_broken_configuration(project):
    project.configure("treshold: 2%").commit()
    run = project.configure("threshold: 2%").check()
    assert (run.status, "runs by the current configuration, under the default limits" in run.output) == (0, True)


@pytest.mark.parametrize("side", ["before", "after"])
def test_a_failing_build(project, side):
    project.configure("build: sh build.sh").write({"build.sh": "echo missing semicolon; exit $(cat status)"})
    project.write({"status": "7" if side == "before" else "0"}).commit()
    run = project.write({"status": "7" if side == "after" else "0"}).check()
    assert run.status == 3
    assert all(words in run.output for words in (f"The {side} side", "does not build", "status 7", "missing semicolon"))
    assert run.verdicts == ({A: "incomparable", B: "incomparable"} if side == "before" else {})


def test_a_hanging_build(project):
    run = project.configure("build: sleep 600\nbuild_timeout: 0.3").check()
    assert (run.status, "ran past `build_timeout`" in run.output) == (3, True)


FAULTS = {
    "raises": ("raise ValueError('bad stride')", "ValueError: bad stride (at kernel.py:"),
    "exits": ("__import__('sys').exit(0)", "called sys.exit(0)"),
    "vanishes": ("__import__('os')._exit(0)", "exited with status 0"),
    "segfaults": ("__import__('ctypes').string_at(0)", "killed by SIGSEGV (Segmentation fault) (at kernel.py:"),
    "hangs": ("__import__('time').sleep(600)", "timed out after 3 s (at kernel.py:"),
    "prints for ever": ("[print('x' * 5000) for _ in iter(int, 1)]", "timed out after 3 s"),
    "leaves a child": (
        "__import__('os').fork() and __import__('os').abort(); __import__('time').sleep(600)",
        "SIGABRT",
    ),
}


WHEN = {
    "at once": "True",
    "after many calls": "len(calls) > 50",
    "while timed": f"len(calls) > 5 and {IS_TIMED}",
}


@pytest.mark.parametrize("when", WHEN)
def test_faulty_benchmarks_are_named_and_the_others_are_kept(project, when):
    faults = ["raises", "segfaults"] if when == "after many calls" else list(FAULTS)
    project.edit("tests/test_work.py", '["a", "b"]', repr([*faults, "b"]))
    project.commit()
    lines = "".join(f"    if name == {fault!r} and {WHEN[when]}: {FAULTS[fault][0]}\n" for fault in faults)
    counting = "    calls = CALLS.setdefault(name, [])\n    calls.append(0)\n"
    project.edit("kernel.py", "    return name.upper()", f"{counting}{lines}    return name.upper()\nCALLS = {{}}")
    run = project.check("--timeout", "3")
    assert (run.status, run.verdicts) == (3, {f"test_work[{fault}]": "error" for fault in faults} | {B: "unchanged"})
    for fault in faults:
        message = run.cases[f"test_work[{fault}]"]["message"]
        assert message.startswith("after side: ")
        assert FAULTS[fault][1] in message


def test_a_slowdown_wins_over_a_crash(project):
    project.cost(b=1.5)
    project.edit("kernel.py", "    return", "    assert name != 'a'\n    return")
    run = project.check()
    assert (run.status, run.verdicts) == (1, {A: "error", B: "slower"})


def test_a_talkative_benchmark_is_measured_and_told(project):
    project.edit("kernel.py", "    return", "    print('x' * 100_000)\n    return")
    run = project.check("-k", "a]")
    assert (run.status, "bytes while being timed" in run.output, len(run.output) < 5000) == (0, True, True)


def test_a_daemon_does_not_outlive_the_run(project):
    daemon = "import subprocess\nsubprocess.Popen(['sleep', '600'], start_new_session=True)\nimport kernel"
    project.edit("tests/test_work.py", "import kernel", daemon)
    project.commit()
    assert project.check().status == 0


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"kernel.py": "def work(:"}, "SyntaxError"),
        ({"kernel.py": "import missing_library"}, "No module named 'missing_library'"),
        (
            {"kernel.py": "import ctypes; ctypes.string_at(0)"},
            "The after side does not collect: the process was killed by SIGSEGV",
        ),
        ({"tests/conftest.py": "raise RuntimeError('no licence')"}, "no licence"),
        ({".github/perfgate.yml": "benchmark_args: --no-such-flag"}, "unrecognized arguments: --no-such-flag"),
        ({"tests/test_work.py": "def test_work(perf):\n    pass"}, "never calls it"),
    ],
)
def test_a_side_that_does_not_collect_or_measure(project, files, said):
    run = project.write(files).check()
    assert (run.status, said in run.output) == (3, True)


@pytest.mark.parametrize(
    ("benchmarks", "said"),
    [
        ("def test_plain():\n    pass", "No test that uses the `perf` fixture"),
        ("import pytest\ndef test_it(perf):\n    pytest.skip('no GPU')", "Nothing was measured"),
        ("import pytest\npytest.importorskip('no_gpu_library')\ndef test_it(perf):\n    pass", "no_gpu_library"),
    ],
)
def test_a_run_that_measured_nothing_never_passes(project, benchmarks, said):
    project.write({"tests/test_work.py": benchmarks}).configure("fail_on: []").commit()
    run = project.check()
    assert (run.status, said in run.output) == (3, True)


@pytest.mark.parametrize(
    ("test", "said"),
    [
        ("def test_it():\n    __import__('os').abort()", "test_it crashed its process"),
        ("def test_it():\n    __import__('time').sleep(600)", "timed out after 4 s in checks/test_it.py::test_it"),
        ("import nothing_here", "cannot be collected"),
        ("", "hold no test"),
    ],
)
def test_accuracy_tests_that_do_not_finish(project, test, said):
    run = project.configure("accuracy: checks").write({"checks/test_it.py": test}).check("--timeout", "4")
    assert (run.status, said in run.output, len(run.cases)) == (3, True, 2)


def test_what_the_budget_has_missed_is_incomplete(project, monkeypatch):
    class Spending(Progress):
        def stage(self, title, steps=None):
            if title.startswith("Timing"):
                monkeypatch.setattr("perfgate.host.clock.Clock.elapsed", lambda _: 1000.0)

    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    result = check(Options(base="main", budget=999, folder=project.edit_harmlessly().root), Spending())
    assert (status_of(result), {case.verdict for case in result.cases}) == (3, {"inconclusive"})
    assert all("time budget did not reach" in case.message for case in result.cases)


def test_a_budget_that_runs_out_during_collection(project):
    run = project.write({"conftest.py": "import time; time.sleep(600)"}).check("--budget", "1")
    assert (run.status, "before the time budget ran out" in run.output) == (3, True)


def test_error_text_that_is_not_unicode(project):
    project.edit("kernel.py", "    return", "    if name == 'a': raise ValueError(chr(0xDC80))\n    return")
    assert "ValueError: \\udc80" in project.check().cases[A]["message"]


def heed_signals():
    """nohup, or a shell's `&`, has them ignored."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


def start_hanging(project, tmp_path):
    started = tmp_path / "started"
    hang = f"    calls.append(0)\n    if len(calls) > 50: open({str(started)!r}, 'w'); __import__('time').sleep(600)\n"
    project.edit("kernel.py", "    return name.upper()", f"{hang}    return name.upper()\ncalls = []")
    process = project.start("check", "--base", "main", preexec_fn=heed_signals)
    while not started.exists():
        assert process.poll() is None
        time.sleep(0.05)
    return process


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupted_run_leaves_nothing(project, tmp_path, number):
    process = start_hanging(project, tmp_path)
    before = project.fingerprint()
    process.send_signal(number)
    output = process.communicate()[0]
    assert (process.returncode, output.splitlines()[-1], "Traceback" in output) == (130, "perfgate: interrupted", False)
    project.assert_nothing_is_left()
    assert project.fingerprint() == before


def test_a_killed_runs_workers_die_and_the_next_run_clears_its_folder(project, tmp_path):
    process = start_hanging(project, tmp_path)
    process.kill()
    process.communicate()
    deadline = time.monotonic() + 30
    while project.processes() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not project.processes()
    project.git("checkout", ".")
    assert project.check().status == 0


def test_a_terminal_gets_a_bar_and_a_log_gets_lines(project):
    assert "Timing, wave 1: 2 cases\n" in project.edit_harmlessly().check().output
    ours, theirs = pty.openpty()
    env = {name: value for name, value in project.env.items() if name != "CI"} | {"TERM": "xterm"}
    command = [sys.executable, "-m", "perfgate", "check", "--base", "main"]
    process = subprocess.Popen(command, cwd=project.root, env=env, stdout=subprocess.DEVNULL, stderr=theirs)
    os.close(theirs)
    drawn = b""
    with pytest.raises(OSError, match="Input/output"):  # noqa: PT012  (how a terminal says that it has closed)
        while True:
            drawn += os.read(ours, 4096)
    assert (process.wait(), "━".encode() in drawn, b"Timing" in drawn) == (0, True, True)
    assert re.search(rb"about \d+ s left", drawn)
