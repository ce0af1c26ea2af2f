"""A call's time is its own: other threads and programs neither hide its work nor add to it."""

import concurrent.futures
import ctypes
import os
import shutil
import subprocess
import threading
from types import SimpleNamespace

import pytest

from perfgate.engine.interfaces import Contention as Seen
from perfgate.worker.backends.cuda.through_torch import TorchDevice
from perfgate.worker.benchmark import Target
from perfgate.worker.isolation.cores import Team
from perfgate.worker.pace import background
from perfgate.worker.pace.contention import Contention
from support.simulation import Machine

NATIVE = """
#include <pthread.h>
#include <semaphore.h>
#include <time.h>
static sem_t jobs;
static volatile int done, spins;
static void burn(double seconds) {
    struct timespec start, now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
    do clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    while (now.tv_sec - start.tv_sec + 1e-9 * (now.tv_nsec - start.tv_nsec) < seconds);
}
static void *serve(void *unused) {
    for (;;) {
        sem_wait(&jobs);
        burn(0.02);
        while (spins && !sem_trywait(&jobs)) {}  /* a spin follows any number of calls only once */
        done++;
    }
}
void start(int only_spins) {
    pthread_t thread;
    spins = only_spins;
    sem_init(&jobs, 0, 0);
    pthread_create(&thread, 0, serve, 0);
}
void submit(void) { sem_post(&jobs); }
int finished(void) { return done; }
"""


@pytest.fixture
def native(tmp_path):
    if not shutil.which("cc"):
        pytest.skip("needs cc")
    (tmp_path / "queue.c").write_text(NATIVE)
    subprocess.run(["cc", "-shared", "-fPIC", "-pthread", "queue.c", "-o", "libqueue.so"], cwd=tmp_path, check=True)
    return ctypes.CDLL(str(tmp_path / "libqueue.so"))


def test_work_that_is_handed_to_a_native_thread_is_waited_for(native):
    native.start(False)
    target = Target(native.submit, None, None)
    assert background.leaves_work_running(target, cost=1e-3)
    target.follow_with(background.wait_for_work)
    earlier = native.finished()
    target.call()
    assert native.finished() == earlier + 1


def test_a_native_thread_that_only_spins_after_a_call_is_not(native):
    native.start(True)
    assert not background.leaves_work_running(Target(native.submit, None, None), cost=1e-3)


def test_an_idle_thread_is_no_work():
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        assert not background.leaves_work_running(Target(int, None, None), cost=1e-6)


@pytest.mark.parametrize(
    ("threaded", "pieces", "seconds", "spoiled"),
    [
        (False, [(0.005, 0.004), (0.001, 0)], 0.001, 0),
        (False, [(0.5, 0.4)], 0.1, 0),
        (True, [(0.005, 0.004), (0.001, 0)], 0.001, 0),
        (True, [(0.005, 0.004)] * 4, 0.005, 1),
        (True, [(0.5, 0.4)], 0.5, 1),
    ],
    ids=["short", "long", "threaded, once", "threaded, each time", "threaded and long"],
)
def test_a_piece_that_waited_for_a_core_is_repeated_corrected_or_marked(
    monkeypatch, threaded, pieces, seconds, spoiled
):
    """Each piece is how long it takes, and how much of that it waits."""
    host, left = SimpleNamespace(now=0.0, waited=0.0), list(pieces)

    def take(*_):
        elapsed, waited = left.pop(0)
        host.now, host.waited = host.now + elapsed, host.waited + waited
        return elapsed

    monkeypatch.setattr("perfgate.worker.process.clock.now", lambda: host.now)
    monkeypatch.setattr(Contention, "_waited", lambda _: host.waited)
    monkeypatch.setattr(Contention, "_outsiders_seconds", lambda _: 0.0)
    contention = Contention(Team(frozenset([threading.get_native_id()] * threaded)))
    assert contention.slice(SimpleNamespace(slice=take), None, 1, False) == pytest.approx(seconds)
    assert (left, contention.outcome([]).spoiled) == ([], spoiled)


@pytest.mark.parametrize(("spoiled_waves", "busy", "waves"), [(2, True, 1), (3, True, 0), (99, False, 1)])
def test_a_wave_that_other_programs_spoiled_is_discarded(monkeypatch, spoiled_waves, busy, waves):
    monkeypatch.setattr("perfgate.host.load.busy_cores", lambda _: busy * len(os.sched_getaffinity(0)))
    machine = Machine(0)
    [trial] = trials = machine.trials({"a": (1e-3, 2e-3)})
    machine.contention = lambda _: Seen(1.0, 1.0) if trial.spoiled_waves < spoiled_waves else Seen()
    machine.run(trials)
    assert (len(trial.series["time"].waves), trial.overloaded) == (waves, not waves)
    assert bool(trial.others_busy) == busy


def test_every_gpu_in_use_is_waited_for():
    waited = []
    gpus = SimpleNamespace(
        current_device=lambda: 0, device_count=lambda: 3, memory_reserved=lambda n: n == 2, synchronize=waited.append
    )
    TorchDevice(SimpleNamespace(cuda=gpus)).synchronizer()()
    assert waited == [0, 2]
