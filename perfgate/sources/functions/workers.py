"""Workers for a callable: forks of this process, or this process itself."""

from __future__ import annotations

import contextlib
import multiprocessing
import warnings
from typing import cast

from perfgate.engine.interfaces import Pending, SamplerError
from perfgate.host.process import describe_exit
from perfgate.sources.handles import CaseError
from perfgate.wire.protocol import Raised, Reply, Request
from perfgate.worker.runtime.functions import CallableWorker

_REMEDY = "if it needs this process's threads, pass in_process=True"


class _Quiet:
    """It has no idle threads to stop, and its output is not counted."""

    def readable(self, text: str) -> str:
        return text

    def await_stop(self) -> None:
        pass

    def printed(self) -> int:
        return 0


class Local(_Quiet):
    def __init__(self, held: CallableWorker, side: str) -> None:
        self._held, self._side = held, side

    def tell(self, request: Request[Reply], timeout: float | None = None) -> Pending[Reply]:
        reply = self._held.answer(request)
        return lambda: cast(Reply, _unless_raised(reply, self._side))

    def needs_others(self) -> bool:
        return bool(_unless_raised(self._held.needs_others(), self._side))

    def close(self, gracefully: bool) -> Pending[None]:
        self._held.tidy()
        return lambda: None


class Fork(_Quiet):
    def __init__(self, held: CallableWorker, side: str, timeout: float) -> None:
        self._side, self._timeout = side, timeout
        self._connection, theirs = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("fork").Process(target=held.serve, args=(theirs, self._connection))
        with theirs, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about other threads, of which this call has been seen to need none
            self._process.start()

    def tell(self, request: Request[Reply], timeout: float | None = None) -> Pending[Reply]:
        with contextlib.suppress(OSError):  # the reply's absence will tell
            self._connection.send(request)
        return lambda: cast(Reply, _unless_raised(self._receive(timeout or self._timeout), self._side))

    def close(self, gracefully: bool) -> Pending[None]:
        self._process.kill()
        self._connection.close()
        return self._process.join

    def _receive(self, timeout: float) -> object:
        if not self._connection.poll(timeout):
            raise SamplerError(self._side, f"it timed out after {timeout:.0f} s in a forked process", remedy=_REMEDY)
        try:
            return self._connection.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            raise SamplerError(self._side, f"its process {describe_exit(self._process.exitcode or 0)}") from None


def _unless_raised(reply: object, side: str) -> object:
    if isinstance(reply, Raised):
        raise CaseError(side, reply.message, reply)
    return reply
