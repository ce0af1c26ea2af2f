"""What each worker has for itself, and suites whose workers cannot all be alive at once."""

import json
import shutil
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from perfgate.host import process
from perfgate.wire import protocol
from perfgate.wire.channel import Channel
from perfgate.worker.benchmark import Benchmark, BenchmarkError, Target
from perfgate.worker.compat import pytest as private_pytest
from perfgate.worker.compat import python as private_python
from perfgate.worker.compat import torch as private_torch
from perfgate.worker.compat import triton as private_triton
from perfgate.worker.compat import triton_kernels
from perfgate.worker.kernels.cache import guard_cache
from perfgate.worker.runtime.case import OpenCase
from support.project import IS_TIMED

A, B = "test_work[a]", "test_work[b]"

LIBRARY = """
import ctypes, json, os, kernel

def test_it(perf):
    path = os.path.join(os.environ[{folder!r}], "one.so")
    library = ctypes.CDLL(path)

    def call():
        return kernel.work("a") and library.one()

    def note():
        rows = open("/proc/self/smaps").read().split("\\n")
        start = next(at for at, row in enumerate(rows) if " r-xp " in row and row.endswith("one.so"))
        copied = next(int(row.split()[1]) for row in rows[start:] if row.startswith("Anonymous:"))
        facts = dict(cwd=os.getcwd(), inode=os.stat(path).st_ino, copied=copied, heap=id(bytearray(999)))
        if {timed}:
            json.dump(facts, open(os.path.join({notes!r}, str(os.getpid())), "w"))

    perf(call, setup=note)
"""


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
@pytest.mark.parametrize("folder", ["PERFGATE_SITE", "PERFGATE_CACHE"], ids=["built", "compiled as it runs"])
def test_no_two_timed_workers_share_a_path_or_the_pages_of_a_library(project, tmp_path, folder):
    (notes := tmp_path / "notes").mkdir()
    project.write({"tests/test_work.py": LIBRARY.format(folder=folder, notes=str(notes), timed=IS_TIMED)})
    project.configure(
        f"""build: echo 'int one() {{ return 1; }}' | cc -shared -x c - -o "${folder}/one.so"\nneighbours: false"""
    ).commit()
    assert project.edit_harmlessly().check().verdicts == {"test_it": "unchanged"}
    workers = [json.loads(file.read_text()) for file in notes.iterdir()]
    assert len({worker["cwd"] for worker in workers}) == len(workers) == 12
    assert len({len(worker["cwd"]) for worker in workers}) == 1
    assert len({worker["heap"] for worker in workers}) > 6
    assert all(worker["copied"] for worker in workers)
    assert len({worker["inode"] for worker in workers}) == (12 if folder == "PERFGATE_SITE" else 2)


FORKS = """
import os
from perfgate.worker.benchmark import Benchmark, Target
from perfgate.worker.runtime.case import OpenCase
from perfgate.wire.protocol import Begin

case = OpenCase(Benchmark(Target(int, None, None)))
for _ in range(12):
    if (zero := os.fork()) == 0:
        case.answer(Begin("wall", None, None, 1))
        print(id(zero + 1000), id(bytes(zero + 100)), flush=True)
        os._exit(0)
    os.wait()
"""


def test_workers_with_one_past_time_a_case_with_their_temporary_objects_in_other_places():
    rows = subprocess.check_output([sys.executable, "-c", FORKS], text=True).splitlines()
    numbers, texts = zip(*map(str.split, rows), strict=True)
    assert min(len(set(numbers)), len(set(texts))) > 6


@pytest.mark.parametrize(("cost", "warms_again"), [(1e-4, True), (0.02, False)])
def test_a_long_call_is_warmed_once_for_all_its_metrics(cost, warms_again):
    calls = []
    meter = SimpleNamespace(slice=lambda target, count, lead_in: calls.append(count) or cost)
    case = OpenCase(Benchmark(Target(int, None, None)), own_meter=lambda name: meter)
    first = case.answer(protocol.Warm("cupti", None, cost))
    calls.clear()
    assert case.answer(protocol.Warm("cupti", None, cost)).cost == first.cost == cost
    assert bool(calls) == warms_again
    case.tidy()


HOLDS = {
    "a port": "held = socket.socket(socket.AF_UNIX); held.bind('\\0' + {name!r})",
    "a lock": "held = open({name!r}, 'w'); fcntl.flock(held, fcntl.LOCK_EX)",
}


@pytest.mark.parametrize("what", HOLDS)
def test_a_test_that_holds_something_gets_one_worker_at_a_time(project, tmp_path, what):
    hold = HOLDS[what].format(name=str(tmp_path / "held")[-90:] if what == "a port" else str(tmp_path / "held"))
    test = f"def test_held(perf):\n    {hold}\n    with held: perf(lambda: kernel.work('c'))"
    project.write({"tests/test_held.py": f"import fcntl, socket, kernel\n{test}"}).commit()
    project.cost(c=1.1)
    run = project.check("--timeout", "5")
    assert run.verdicts == {"test_held": "slower", A: "unchanged", B: "unchanged"}
    assert "one at a time" in run.cases["test_held"]["notes"][0]
    assert "notes" not in run.cases[A]


def test_failed_cases_cost_one_more_import_a_side_in_all(project, tmp_path):
    note = f"if not {IS_TIMED}: open({str(tmp_path / 'imports')!r}, 'a').write('x')\nCOST ="
    project.edit("kernel.py", "COST =", note)
    project.commit()
    project.edit("kernel.py", "    return", "    assert not name\n    return")
    assert project.check().verdicts == {A: "error", B: "error"}
    assert (tmp_path / "imports").read_text() == "xxxx"


def test_a_triton_whose_cache_cannot_be_guarded_is_named(monkeypatch):
    compiler = pytest.importorskip(triton_kernels.COMPILER)
    assert triton_kernels.missing_for_the_cache(compiler) == []
    monkeypatch.delattr(compiler, "ASTSource")
    with pytest.raises(BenchmarkError, match=r"Triton has no triton\.compiler\.compiler\.ASTSource\.hash"):
        guard_cache()


def test_the_private_parts_that_are_used_are_there_and_a_missing_one_is_named(request):
    torch, autotuner = pytest.importorskip("torch"), pytest.importorskip(private_triton.AUTOTUNER)
    assert (
        private_pytest.missing(request.session) + private_torch.missing(torch) + private_triton.missing(autotuner) == []
    )
    assert private_python.missing() == []
    assert private_pytest.missing(object()) == ["Session._setupstate.teardown_exact"]
    whole = torch.ones(4)
    assert private_torch.owns_its_memory(torch, whole)
    part = whole[1:]
    assert not any(private_torch.owns_its_memory(torch, tensor) for tensor in (whole, part))


def test_records_cross_a_socket_whole():
    ours, theirs = map(Channel, socket.socketpair())
    messages = [protocol.Done("passed", "\n\udc80", protocol.Labels("g", {"record": "Quit"})), [0.5], None]
    for message in messages:
        ours.send(message)
    assert [theirs.receive() for _ in messages] == messages
    ours.close()
    with pytest.raises(EOFError):
        theirs.receive()


def test_waiting_for_a_stop_ends_when_the_process_has_stopped(monkeypatch):
    monkeypatch.setattr(process, "_STOP_SECONDS", 60)
    with subprocess.Popen(["sleep", "60"]) as child:
        threading.Timer(0.05, child.send_signal, [signal.SIGSTOP]).start()
        process.await_stop(child.pid)
        state = Path(f"/proc/{child.pid}/stat").read_text().split()[2]
        child.kill()
    assert state == "T"
