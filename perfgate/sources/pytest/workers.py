"""The coordinator's handle on one worker."""

from __future__ import annotations

import contextlib
import os
import random
import re
import signal
import socket
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from perfgate.engine.interfaces import Lane, Pending, SamplerError
from perfgate.host import process
from perfgate.host.clock import Clock, OutOfTime
from perfgate.host.sharing import Share
from perfgate.host.trees import Tree
from perfgate.model.config import CONFIG_FILE
from perfgate.progress import Progress
from perfgate.sources.handles import CaseError
from perfgate.sources.pytest.parents import Parent
from perfgate.sources.runtime import Runtime, session_arguments
from perfgate.wire.channel import Channel
from perfgate.wire.protocol import (
    Collected,
    Fork,
    Harness,
    Needs,
    Overwrites,
    Quit,
    Raised,
    RanShort,
    Reply,
    Request,
    Started,
)
from perfgate.wire.traps import AGENT_VARIABLE

_FRAME = re.compile(r'File "(.+)", line (\d+) in ')
_CLEAN_UP_SECONDS = 10
_draw = random.SystemRandom()


class Worker:
    """One side's pytest session. Between requests it is stopped, so that its idle threads cannot spin."""

    def __init__(
        self,
        runtime: Runtime,
        parent: Parent,
        tree: Tree,
        clock: Clock,
        *,
        args: Sequence[str],
        harness: Harness,
        lane: Lane,
        timed: bool = False,
        traces: bool = False,
        copy_libraries: bool = False,
        explores: bool = False,
        progress: Progress | None = None,
        trap_agent: str = "",
    ) -> None:
        """It starts and collects in the background."""
        self.tree = tree
        self.log = process.Log(runtime.scratch.fresh("logs"))
        self.readable, self._parent, self._clock = runtime.scratch.readable, parent, clock
        self._pid: int | None = None
        self._collected, self._ended = False, False
        self.idle = False  # it has answered all that it was asked
        self.share: Share | None = None  # of the machine, while the other side's survey runs too
        self.busy_seconds = 0.0  # in all its requests, without compiling, tuning and waiting for the other side
        self._progress, self._place_in_survey = progress or Progress(), ""
        ours, theirs = socket.socketpair()
        self._channel = Channel(ours)
        own_options = tree.config.accuracy_args if harness.plain_tests else tree.config.benchmark_args
        options = own_options if harness.kind == "pytest" else []
        records = runtime.tuning_for(tree)
        tuning, traps = runtime.own_tuning() if explores else {}, {AGENT_VARIABLE: trap_agent} if trap_agent else {}
        request = Fork(
            seed=_draw.getrandbits(31) | 1 << 31,
            env=runtime.environment(tree, gpu=lane.gpu) | tuning | traps,
            args=[*options, *args, *session_arguments(tree, runtime.scratch.fresh("sessions"))],
            tuning=replace(records, always_tune=False) if timed else records,
            cores=list(lane.cores),
            timed=timed,
            traces=traces,
            copy_libraries=copy_libraries,
            harness=harness,
            explores=explores,
        )
        with theirs:
            parent.fork(request, (theirs.fileno(), self.log.descriptor))

    def announce(self, place: str) -> None:
        """The test or the case that it has come to."""
        self._place_in_survey = place
        self._progress.doing(place)

    def ask(self, request: Request[Reply]) -> Reply:
        return self.tell(request)()

    def tell(self, request: Request[Reply], timeout: float | None = None) -> Pending[Reply]:
        if self.share:
            self.share.take("share")
        self._send(request)
        return lambda: cast(Reply, self._answer(timeout or self._clock.timeout))

    def await_stop(self) -> None:
        if self._pid and not self._ended:
            process.await_stop(self._pid)

    def printed(self) -> int:
        return self.log.drain()

    def close(self, gracefully: bool) -> Pending[None]:
        """Gracefully: let its test, its fixtures and its exit handlers clean up, within reason."""
        gracefully &= not self._ended
        deadline = time.monotonic() + _CLEAN_UP_SECONDS
        if gracefully:
            self._send(Quit())
        else:
            self._signal(signal.SIGKILL)

        def wait() -> None:
            try:
                if gracefully:
                    self._await_end(deadline)
            finally:
                self._kill()
                self._channel.close()
                self.log.close()
                if self._parent.private:
                    self._parent.close()

        return wait

    def _await_end(self, deadline: float) -> None:
        """It may still owe replies, and a child of its own may hold its socket open."""
        with contextlib.suppress(EOFError, ConnectionError):
            while time.monotonic() < deadline and not (self._pid and process.has_ended(self._pid)):
                with contextlib.suppress(TimeoutError):
                    if isinstance(message := self._channel.receive(process.POLL_SECONDS), Started):
                        self._pid = message.pid

    def _send(self, message: object) -> None:
        self.idle = False
        self._signal(signal.SIGCONT)
        with contextlib.suppress(OSError):  # the reply's absence will tell
            self._channel.send(message)

    def _signal(self, number: int) -> None:
        if self._pid and not self._ended:
            process.signal_group(self._pid, number)

    def _answer(self, timeout: float) -> object:
        while not self._collected:
            match self._receive(max(self._clock.timeout, self._clock.start_timeout)):
                case Started(pid):
                    self._pid = pid
                case Collected(usable=True):
                    self._collected = True
                case _:
                    raise self._failure(f"pytest could not start:\n{self.log.tail()}")
        reply = self._reply(timeout)
        self._signal(signal.SIGSTOP)
        self.idle = True
        if self.share:
            self.share.release()
        if isinstance(reply, Raised):
            raise CaseError(self.tree.side, self.readable(reply.message), reply)
        return reply

    def _reply(self, timeout: float) -> object:
        """Give it what it needs meanwhile. The wait for that does not count against its time."""
        spent, activity = 0.0, ""
        while True:
            started = time.monotonic()
            message = self._receive(timeout, spent)
            seconds = time.monotonic() - started
            spent += seconds
            self.busy_seconds += 0.0 if activity else seconds
            match message:
                case Needs(need, following):
                    if following != activity:
                        self._progress.doing(following or self._place_in_survey)
                    activity = following
                    if self.share:
                        if need != "nothing":  # it may have to wait, while the other side times
                            self._signal(signal.SIGSTOP)
                        self.share.take(need)
                case RanShort():
                    if self.share:
                        self.share.abandon()
                case Overwrites(file):
                    if self.share:
                        self.share.note_overwriting(file)
                case _:
                    return message
            self._send(None)

    def _receive(self, timeout: float, spent: float = 0.0) -> object:
        deadline = time.monotonic() + timeout - spent
        while True:
            try:
                return self._channel.receive(process.POLL_SECONDS)
            except EOFError:
                raise self._crash() from None
            except TimeoutError:
                self.log.drain()
                if self._pid and process.has_ended(self._pid):  # a child of its own holds the socket open
                    raise self._crash() from None
                if time.monotonic() > deadline:
                    raise self._hang(timeout) from None
                if self._clock.overdue():
                    raise OutOfTime from None
                if self.share and self._pid:
                    self.share.watch(self._pid)

    def _crash(self) -> SamplerError:
        deadline = time.monotonic() + 5
        while self._pid and not process.has_ended(self._pid) and time.monotonic() < deadline:
            time.sleep(0.001)
        ended = self._pid and process.has_ended(self._pid)
        status = self._kill()
        if status is None:
            return self._failure(self._parent.obituary())
        what = process.describe_exit(status) if ended else "closed its connection to the gate"
        output = self.log.text().partition("Fatal Python error")[0].strip().splitlines()[-5:]
        remedy, lines = "run the test under pytest to debug it", "\n".join(line[:500] for line in output)
        return self._failure(
            f"the process {what}{self._place()}", remedy, lines, out_of_memory=status == -signal.SIGKILL
        )

    def _hang(self, timeout: float) -> SamplerError:
        self.log.forget()
        if self._pid:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGUSR2)  # makes it write its stack
        time.sleep(0.2)
        remedy = f"fix the hang, or raise --timeout or `timeout` in {CONFIG_FILE}"
        return self._failure(f"it timed out after {timeout:.4g} s{self._place()}", remedy)

    def _place(self) -> str:
        """The innermost frame of the project's, in the stack that the process wrote last."""
        frames = (match for match in _FRAME.finditer(self.log.text()) if match[1].startswith(str(self.tree.folder)))
        return next((f" (at {match[1]}:{match[2]})" for match in frames), "")

    def _failure(self, message: str, remedy: str = "", output: str = "", out_of_memory: bool = False) -> SamplerError:
        self._kill()
        if self.share:
            self.share.release()
        return SamplerError(self.tree.side, self.readable(message), out_of_memory, remedy, self.readable(output))

    def _kill(self) -> int | None:
        if self._ended:
            return None
        if self._pid is None:  # its first message has not been read
            with contextlib.suppress(EOFError, OSError):
                if isinstance(started := self._channel.receive(_CLEAN_UP_SECONDS), Started):
                    self._pid = started.pid
        self._signal(signal.SIGKILL)
        self._ended = True
        return self._parent.reap(self._pid) if self._pid else None
