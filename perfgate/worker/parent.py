"""The process that imports what both sides share and forks the workers. It never loads the project's code."""

from __future__ import annotations

import contextlib
import ctypes
import gc
import importlib
import mmap
import os
import random
import signal
import socket
import sys
from typing import NoReturn

from _pytest import config as pytest_config

from perfgate.worker import session
from perfgate.worker.channel import Channel, Message
from perfgate.worker.failures import describe_exception

_PR_SET_PDEATHSIG = 1
_padding: list[object] = []


def main(descriptor: int, preload: list[str], project_modules: list[str]) -> None:
    gc.disable()  # imports make little garbage, and looking for it takes a fifth of their time
    for name in preload:
        importlib.import_module(name)
    if preload and not sys.modules.keys().isdisjoint(project_modules):
        # A shared library has imported the installed copy of the project, which no side may run. Start afresh.
        os.execv(sys.executable, [sys.executable, "-m", __spec__.name, str(descriptor), "", ""])
    _warm_pytest()
    _warm_triton()
    gc.collect()
    gc.freeze()  # or each worker's first collection would copy every page of the shared heap
    gc.enable()
    channel = Channel(socket.socket(fileno=descriptor))
    workers: set[int] = set()
    try:
        channel.send({})
        while True:
            request = channel.receive()
            if request["do"] == "fork":
                pid = _fork(channel, request)
                workers.add(pid)
                channel.send({"pid": pid})
            else:
                pid, status = os.waitpid(request["pid"], os.WNOHANG)
                workers.discard(pid)
                channel.send({"status": os.waitstatus_to_exitcode(status) if pid else None})
    except (EOFError, ConnectionError):
        for pid in workers:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGKILL)
    os._exit(0)


def _warm_pytest() -> None:
    """Import what pytest would import in every worker."""
    for name in pytest_config.default_plugins:
        importlib.import_module(f"_pytest.{name}")
    for name in ("pdb", "unittest", "importlib.metadata", "tomllib"):
        with contextlib.suppress(ImportError):
            importlib.import_module(name)


def _warm_triton() -> None:
    """Before its first launch, Triton hashes its whole installation and remembers the answer."""
    for name in ("triton.runtime.cache", "triton.compiler.compiler"):
        if installation_key := getattr(sys.modules.get(name), "triton_key", None):
            installation_key()


def _fork(channel: Channel, request: Message) -> int:
    connection, log = channel.descriptors
    channel.descriptors.clear()
    pid = os.fork()
    if pid == 0:
        channel.close()
        _work(request, connection, log)
    os.setpgid(pid, pid)  # the coordinator stops and kills a worker together with its children
    os.close(connection)
    os.close(log)
    return pid


def _work(request: Message, connection: int, log: int) -> NoReturn:
    status = 1
    try:
        os.setpgid(0, 0)
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        os.dup2(log, 1)
        os.dup2(log, 2)
        os.close(log)
        os.set_inheritable(connection, False)
        _shift_heap(request["seed"])
        session.run(Channel(socket.socket(fileno=connection)), request)
        status = 0
    except Exception as error:
        print(describe_exception(error), file=sys.stderr, flush=True)
    finally:
        os._exit(status)


def _shift_heap(seed: int) -> None:
    """Move later allocations to other addresses, so that a lucky or unlucky layout does not last past its round."""
    draw = random.Random(seed)
    _padding.append(mmap.mmap(-1, mmap.PAGESIZE * draw.randint(1, 512)))
    _padding.extend(bytearray(draw.randrange(16, 500)) for _ in range(draw.randrange(500)))
    _padding.extend(bytearray(draw.randrange(600, 30_000)) for _ in range(draw.randrange(1, 60)))


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2].split(), sys.argv[3].split())
