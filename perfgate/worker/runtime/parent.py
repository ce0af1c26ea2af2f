"""The process that imports what both sides share and forks the workers. It never loads the project's code."""

from __future__ import annotations

import contextlib
import ctypes
import gc
import importlib
import os
import signal
import socket
import sys
import threading
from typing import NoReturn

from perfgate.wire.channel import Channel
from perfgate.wire.protocol import Exited, Fork, Preload, Preloaded, Reap, Started
from perfgate.worker.backends.cuda import driver
from perfgate.worker.checks.tampering import GateAsLoaded
from perfgate.worker.compat import pytest, python, triton
from perfgate.worker.process.failures import describe_exception
from perfgate.worker.runtime import session

_PR_SET_PDEATHSIG = 1
_IMPORTED_BY_PYTEST = ("pdb", "readline", "unittest", "importlib.metadata", "email.parser", "tomllib")  # in each worker


def main(descriptor: int) -> None:
    gc.disable()  # imports make little garbage, and looking for it takes a fifth of their time
    pytest.import_builtin_plugins()
    for name in _IMPORTED_BY_PYTEST:
        with contextlib.suppress(ImportError):
            importlib.import_module(name)
    channel = Channel(socket.socket(fileno=descriptor))
    gate, workers = GateAsLoaded(), set[int]()
    try:
        while True:
            match request := channel.receive():
                case Preload():
                    channel.send(_preload(request))
                case Fork():
                    workers.add(_fork(channel, request, gate))
                case Reap(pid):
                    workers.discard(pid)
                    channel.send(Exited(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])))
    except (EOFError, ConnectionError):
        for pid in workers:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGKILL)
    os._exit(0)


def _preload(request: Preload) -> Preloaded:
    try:
        for name in request.modules:
            importlib.import_module(name)
    except Exception:  # a worker will meet it again, and report it
        return Preloaded(usable=False)
    # With this variable, asking whether there is a GPU does not start its driver.
    environment = dict(os.environ)
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    for name in request.parts:
        with contextlib.suppress(Exception):
            importlib.import_module(name)
    os.environ.clear()
    os.environ.update(environment)
    triton.hash_installation()
    # A library may have imported the installed copy of the project, which no side may run.
    clean = sys.modules.keys().isdisjoint(request.project_modules)
    return Preloaded(usable=clean and threading.active_count() == 1 and driver.current_context() is None)


def _fork(channel: Channel, request: Fork, gate: GateAsLoaded) -> int:
    connection, log = channel.descriptors[:2]
    del channel.descriptors[:2]
    gc.freeze()  # or each worker's first collection would copy every page of the shared heap
    pid = os.fork()
    if pid == 0:
        channel.close()
        for descriptor in channel.descriptors:  # of workers still to come
            os.close(descriptor)
        _work(request, connection, log, gate)
    os.close(connection)
    os.close(log)
    return pid


def _work(request: Fork, connection: int, log: int, gate: GateAsLoaded) -> NoReturn:
    status = 1
    try:
        os.setpgid(0, 0)  # the coordinator stops and kills a worker together with its children
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        os.dup2(log, 1)
        os.dup2(log, 2)
        os.close(log)
        os.set_inheritable(connection, False)
        channel = Channel(socket.socket(fileno=connection))
        channel.send(Started(os.getpid()))
        gc.enable()
        python.disown_finalizers()
        session.run(channel, request, gate)
        python.run_exit_handlers()
        status = 0
    except Exception as error:
        print(describe_exception(error), file=sys.stderr, flush=True)
    finally:
        os._exit(status)


if __name__ == "__main__":
    main(int(sys.argv[1]))
