"""Why a case in machine code changed. Verdicts come from the virtual clock, and planted costs dwarf the rest."""

import ctypes
import errno
import mmap
import os
import shutil
import threading
import time

import pytest
from msgspec.structs import replace

from perfgate.causes.native_account import account
from perfgate.changes.cpu.builds import Builds, Compared, Function
from perfgate.common import perf_events
from perfgate.host import callgrind
from perfgate.judge.policy import Limits, loosenings, stricter
from perfgate.model.result import Case, Metric, Native, NativeFunction, Part, Profile
from perfgate.report.causes import causes
from perfgate.wire.samples import AddressSamples, Hit
from perfgate.worker.benchmark import Target
from perfgate.worker.isolation.cores import Team
from perfgate.worker.profilers import native
from support.project import CLOCK


def can_sample():
    try:
        perf_events.Event(perf_events.CPU_CLOCK, 0, 100_000).close()
    except perf_events.Refused:
        return False
    return True


ALONE = Team()
needs_samples = pytest.mark.skipif(not can_sample(), reason="the kernel refuses perf events")
needs_valgrind = pytest.mark.skipif(not shutil.which("valgrind"), reason="needs Valgrind")

LIBRARY = """
#define APART __attribute__((noipa))
/* first */
APART static void spin(int n) { for (volatile int i = 0; i < n; i++) {} }
APART static void tidy(void) { for (volatile int i = 0; i < 10; i++) {} }
void work(void) { spin(3000); tidy(); }
void idle(void) { spin(3000); }
"""

# The virtual cost follows the library's size, in every layout.
KERNEL = """
import ctypes
import os
from clock import spend

FILE = os.path.join(os.path.dirname(__file__), "libk.so")
library, COST = ctypes.CDLL(FILE), 1e-5 if os.path.getsize(FILE) < 50_000 else 1.5e-5

def run(name):
    spend(COST)
    sum(range(hash(name) % 300))  # so both sides must be counted with one hash seed
    getattr(library, name)()
"""

BENCHMARKS = """
import kernel
import pytest

@pytest.mark.parametrize("name", ["work", "idle"])
def test_run(perf, name):
    perf(lambda: kernel.run(name))
"""
BALLAST = "char ballast[60000] = {1}; int added(int i) { return ballast[i] * 3; }"


@pytest.fixture
def compiled(empty):
    empty.write({"clock.py": CLOCK, "kernel.py": KERNEL, "k.c": LIBRARY, "tests/test_k.py": BENCHMARKS})
    empty.configure("build: cc -O2 -shared -fPIC -Wl,-z,max-page-size=4096 k.c -o libk.so").commit()
    return empty


@needs_samples
@needs_valgrind
def test_the_function_that_executes_more_is_named(compiled):
    compiled.edit("k.c", "/* first */", BALLAST)
    compiled.edit("k.c", "i < 10;", "i < 300000;")
    run = compiled.check("--explain")
    more = run.cases["test_run[work]"]
    assert "why run[work] changed: `tidy` " in run.output
    assert "its machine code or constants changed; executes more: " in run.output
    tidy = more["profile"]["native"]["functions"][0]
    assert 4 <= (tidy["executed_after"] - tidy["executed_before"]) / 299_990 <= 8
    assert "no function that it was seen to run has changed, only `added`, `tidy`" in run.output


@needs_samples
def test_python_is_blamed_and_not_the_interpreter(compiled):
    compiled.edit("kernel.py", "def run(name):", "def wait():\n    for _ in range(2000): spend(1e-8)\ndef run(name):")
    compiled.edit("kernel.py", "    spend(COST)", "    spend(COST)\n    wait()")
    run = compiled.check("-k", "idle")
    assert run.status == 1
    assert "kernel.py:wait` none → " in run.output
    assert "PyEval" not in run.output
    assert run.cases["test_run[idle]"]["profile"]["native"].get("same_python") is None


def test_a_profile_that_fails_after_the_samples_changes_no_verdict(compiled):
    compiled.edit("k.c", "/* first */", BALLAST)
    fails = "    if sys.getprofile() or hasattr(sys, 'monitoring') and sys.monitoring.get_tool(2): os._exit(1)\n"
    compiled.edit("kernel.py", "def run(name):\n", f"import sys\ndef run(name):\n{fails}")
    run = compiled.check("-k", "idle")
    assert (run.status, run.verdicts) == (1, {"test_run[idle]": "slower"})
    assert "profile" not in run.cases["test_run[idle]"]


@needs_samples
def test_a_programs_function_is_named(empty):
    main = '#include <stdio.h>\nint main() { for (int i = 0; i < 999; i++) work(); puts("case,time (ms)\\na,1.0"); }'
    empty.write({"k.c": LIBRARY + main})
    empty.configure("""
        build: cc -O2 k.c -o bench
        commands: [{name: bench, run: ./bench, csv: {key: case, value: time (ms)}}]
    """).commit()
    empty.edit("k.c", "i < 10;", "i < 20000;")
    empty.edit("k.c", "a,1.0", "a,2.0")
    output = empty.check().output
    assert "changed: `tidy` " in output
    assert "of its program's time, its machine code or constants changed" in output


@needs_samples
def test_samples_leave_out_set_up_and_take_in_other_threads_and_sleep():
    libc, room = ctypes.CDLL(None), ctypes.create_string_buffer(1 << 20)

    def clear():
        libc.memset(room, 0, len(room))

    def share_of_libc(target, team=ALONE):
        hits = native.sample_addresses(target, 1e-3, 1, 0.05, team).hits
        return sum(hit.samples for hit in hits if "/libc" in hit.file) / sum(hit.samples for hit in hits)

    def count():
        for _ in range(20_000):
            pass

    assert share_of_libc(Target(clear, None, None)) > 0.5
    assert share_of_libc(Target(count, lambda: [clear() for _ in range(100)], None)) < 0.5
    asleep = native.sample_addresses(Target(lambda: libc.usleep(2000), None, None), 2e-3, 1, 0.05, ALONE)
    assert (asleep.outside > 0.5, asleep.alone) == (True, False)

    done = threading.Event()
    helper = threading.Thread(target=lambda: [clear() for _ in iter(done.is_set, True)])
    helper.start()
    try:
        assert share_of_libc(Target(lambda: libc.usleep(2000), None, None), Team(frozenset({helper.native_id}))) > 0.3
    finally:
        done.set()
        helper.join()


@needs_samples
def test_a_counter_counts_the_calls_alone(monkeypatch):
    """The kernel's count of page faults stands in for one of instructions, which few virtual machines have."""

    def touch(pages):
        with mmap.mmap(-1, pages * mmap.PAGESIZE) as room:
            room[:: mmap.PAGESIZE] = bytes(pages)

    monkeypatch.setattr(perf_events, "INSTRUCTIONS", perf_events.Kind(1, 2))
    sampled = native.sample_addresses(Target(lambda: touch(100), lambda: touch(300), None), 1e-3, 5, 0.01, ALONE)
    assert sampled.instructions == pytest.approx(100, abs=10)


@needs_samples
def test_a_call_that_outlasts_the_buffer_is_sampled_again_and_not_called_waiting(monkeypatch):
    monkeypatch.setattr(perf_events, "_BUFFER_BYTES", mmap.PAGESIZE)
    monkeypatch.setattr(native, "_MOST_SAMPLES", 80)
    sampled = native.sample_addresses(Target(lambda: sum(range(5_000_000)), None, None), 1e-3, 1, 1e-3, ALONE)
    assert sampled.outside < 0.5


def test_a_refusal_is_named_and_the_benchmarks_own_error_is_not_taken_for_one(monkeypatch):
    def fail(*_):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))

    if can_sample():
        with pytest.raises(PermissionError):
            native.sample_addresses(Target(fail, None, None), 1e-3, 1, 0.01, ALONE)
    monkeypatch.setattr(perf_events, "CPU_CLOCK", perf_events.Kind(1, 9999))
    sampled = native.sample_addresses(Target(int, None, None), 1e-3, 1, 0.01, ALONE)
    found = account(Builds([], []), [sampled, sampled], [], 1.5, same_python=True)
    [cause] = why(found)
    assert cause.startswith("the kernel refuses perf events (")


def test_a_slow_set_up_is_not_repeated_for_every_call_that_would_fit():
    made = []
    target = Target(int, lambda: made.append(time.sleep(0.02)), None)
    assert "too short" in native.sample_addresses(target, 1e-6, 1, 0.05, ALONE).obstacle
    assert native.sample_addresses(target, 1e-4, 1, 0.05, ALONE).set_up_seconds >= 0.02
    assert len(made) < 10


def test_callgrinds_cost_of_a_call_is_not_counted_twice(tmp_path):
    dump = "ob=/k.so\nfn=f\n0x10 40\ncob=/libc.so\ncfn=g\ncalls=2 0x99\n0x14 600\n0x14 2\nob=???\n0x7 8\n"
    (tmp_path / "12.1").write_text(dump)
    (tmp_path / "11").write_text(dump)
    assert callgrind.take_counts(tmp_path, 2) == {("/k.so", 0x10): 20, ("/k.so", 0x14): 1, ("", 7): 4}
    assert callgrind.take_counts(tmp_path, 2) == {}


class Named:
    """Stands in for Builds. A function is named by its address, and has changed if that is odd."""

    def address_of(self, file, offset):
        return offset

    def function_at(self, file, address):
        return Function(file, f"f{address}", is_own=True)

    def compare(self, function):
        return None if function.name == "f0" else Compared(same=int(function.name[1:]) % 2 == 0)

    def changed_in(self, library):
        return []


def test_counts_are_dropped_where_valgrind_takes_another_path():
    found = account(Named(), [AddressSamples([Hit("k.so", 4, 100)])] * 2, [{("k.so", 2): 1000}] * 2, 1.1, True)
    assert (found.counter, "other code under Valgrind" in found.obstacle) == (None, True)


def test_hardware_counters_come_before_valgrind():
    address_samples = [AddressSamples([Hit("k.so", 2, 100)], instructions=count) for count in (500, 900)]
    found = account(Named(), address_samples, [], 1.5, same_python=True)
    assert found.counter == "hardware"
    assert why(found)[:2] == [
        "`f2` 100 µs → 150 µs, with the same machine code",
        "executes more: 500 → 900 instructions a call",
    ]


def why(found, after=1.5e-4, parts=((), ())):
    profile = Profile(*map(list, parts), native=found)
    return causes(Case("t.py::a", "slower", 0.5, {"time": Metric("slower", 1e-4, after, 0.5)}, profile=profile))


def test_a_gain_within_the_noise_is_no_cause():
    function = NativeFunction("libc.so.6", "memset", False, share_before=0.10, share_after=0.17)
    found = Native(functions=[function], samples_before=20_000, samples_after=20_000, same_python=True, code="changed")
    assert why(found, after=1.08e-4) == ["`memset` in `libc.so.6` 10.0 µs → 18.4 µs"]
    assert why(replace(found, samples_before=300, samples_after=300), after=1.08e-4) == []
    assert why(replace(found, functions=[replace(function, share_after=0.13)]), after=1.08e-4) == []


def test_where_only_python_has_changed_unchanged_machine_code_is_not_blamed():
    function = NativeFunction("k.so", "total", True, share_before=0.3, share_after=0.6, code="same")
    found = Native(functions=[function], samples_before=20_000, samples_after=20_000, code="same")
    assert why(found, parts=([], [Part("function", "k.py:check", 1, 5e-5)]))[0].startswith("`k.py:check`")


def test_counts_name_the_function_where_there_are_no_samples():
    function = NativeFunction("k.so", "k::f(int, char*)", True, executed_before=100, executed_after=600, code="changed")
    found = Native(functions=[replace(function, size_before=9, size_after=12)], same_python=True)
    found = replace(found, executed_before=1000, executed_after=1500, code="changed", changed=[function.name, "g"])
    assert why(found) == [
        "`k::f` executes 100 → 600, its machine code grew from 9 to 12 instructions",
        "machine code changed in `g`",
        "executes more: 1,000 → 1,500 instructions a call",
    ]
    assert (
        why(replace(found, executed_after=1010))[-1] == "1,000 → 1,010 instructions a call, which does not explain it"
    )


def test_a_python_function_that_gained_little_is_no_cause():
    parts = [Part("function", "t.py:_run", 1, 233e-9)], [Part("function", "t.py:_run", 1, 234e-9)]
    assert why(None, parts=parts) == []


def test_of_two_settings_for_moved_code_the_stricter_holds():
    lax, strict = Limits(), Limits(moved_code="fail")
    assert [stricter(*pair).moved_code for pair in ((lax, lax), (lax, strict))] == ["warn", "fail"]
    assert loosenings(lax, strict) == []
