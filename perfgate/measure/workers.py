"""The coordinator's handles on parent and worker processes."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import socket
import time
from collections.abc import Mapping, Sequence
from typing import Any

from perfgate.measure import process
from perfgate.measure.clock import Clock, OutOfTime
from perfgate.measure.runtime import Runtime
from perfgate.measure.trees import Tree
from perfgate.model.config import CONFIG_FILE
from perfgate.worker.channel import Channel, Message

_FRAME = re.compile(r'File "(.+)", line (\d+) in ')


class WorkerError(Exception):
    """A worker crashed, hung or could not start. It is of no further use."""

    def __init__(self, tree: Tree, message: str) -> None:
        super().__init__(message)
        self.tree = tree


class Parent:
    """A process that has imported the shared libraries, and forks workers on request."""

    def __init__(
        self, runtime: Runtime, env: Mapping[str, str], preload: Sequence[str], project_modules: Sequence[str]
    ) -> None:
        ours, theirs = socket.socketpair()
        self._log = process.Log(runtime.scratch.fresh("logs"))
        self._channel = Channel(ours)
        self._started = time.monotonic()
        self._first_asked: float | None = None
        self.start_seconds = 0.0
        with theirs:
            command = [runtime.python, "-m", "perfgate.worker.parent", str(theirs.fileno())]
            command += [" ".join(preload), " ".join(project_modules)]
            self._process = process.start(command, runtime.worker_home, env, self._log, [theirs.fileno()])

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    @property
    def seconds_served(self) -> float:
        return 0.0 if self._first_asked is None else time.monotonic() - self._first_asked

    def wait_until_ready(self, timeout: float) -> None:
        """If it never is, the first request says why."""
        with contextlib.suppress(EOFError, OSError):
            self._await_greeting(timeout)

    def _await_greeting(self, timeout: float) -> None:
        if not self.start_seconds:
            self._channel.receive(timeout)
            self.start_seconds = time.monotonic() - self._started

    def ask(self, tree: Tree, request: Message, timeout: float, descriptors: tuple[int, ...] = ()) -> Message:
        try:
            self._await_greeting(timeout)
            self._first_asked = self._first_asked or time.monotonic()
            self._channel.send(request, descriptors)
            return self._channel.receive(timeout)
        except (EOFError, OSError):
            process.signal_group(self._process.pid, signal.SIGKILL)
            what = process.describe_exit(self._process.wait())
            raise WorkerError(tree, f"the Python that starts the workers {what}\n{self._log.tail(3)}".strip()) from None

    def close(self) -> None:
        self._channel.close()
        process.signal_group(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._log.close()


class Worker:
    """One side's pytest session. Between requests it is stopped, so that its idle threads cannot spin."""

    def __init__(self, runtime: Runtime, parent: Parent, tree: Tree, args: list[str], seed: int, clock: Clock) -> None:
        self.tree = tree
        self.test: str | None = None  # the test that is being held at a call of `perf`
        self.log = process.Log(runtime.scratch.fresh("logs"))
        self._runtime, self._parent, self._clock = runtime, parent, clock
        self._alive, self._collected, self._quitting = True, False, False
        ours, theirs = socket.socketpair()
        self._channel = Channel(ours)
        private = runtime.scratch.fresh("sessions")
        args = [*args, *session_arguments(tree, private)]
        request = {"do": "fork", "seed": seed, "env": runtime.environment(tree), "args": args}
        try:
            with theirs:
                descriptors = (theirs.fileno(), self.log.descriptor)
                self._pid: int = parent.ask(tree, request, max(clock.timeout, 120), descriptors)["pid"]
        except WorkerError:
            self._channel.close()
            self.log.close()
            raise

    def wait_until_collected(self) -> None:
        if not self._collected:
            if self._receive(max(self._clock.timeout, self._clock.start_timeout))["event"] == "unusable":
                raise self._failure(f"pytest could not start:\n{self.log.tail()}")
            self._collected = True

    def ask(self, command: str, **arguments: Any) -> Message:
        self.tell(command, **arguments)
        return self.answer()

    def tell(self, command: str, **arguments: Any) -> None:
        process.signal_group(self._pid, signal.SIGCONT)
        with contextlib.suppress(OSError):  # the reply's absence will tell
            self._channel.send({"do": command, **arguments})
        if command == "run":
            self.test = arguments["test"]

    def answer(self) -> Message:
        reply = self._receive(self._clock.timeout)
        if reply.get("event") == "done":
            self.test = None
        if "message" in reply:
            reply["message"] = self.readable(reply["message"])
        return reply

    def readable(self, text: str) -> str:
        return self._runtime.readable(text)

    def _receive(self, timeout: float) -> Message:
        deadline = time.monotonic() + timeout
        while True:
            try:
                message = self._channel.receive(process.POLL_SECONDS)
            except EOFError:
                raise self._crash(self._exit_status(patience=5)) from None
            except TimeoutError:
                self.log.drain()
                if (status := self._exit_status(patience=0)) is not None:  # a child of its own holds the socket open
                    raise self._crash(status) from None
                if time.monotonic() > deadline:
                    raise self._hang(timeout) from None
                if self._clock.overdue():
                    raise OutOfTime from None
            else:
                process.signal_group(self._pid, signal.SIGSTOP)
                return message

    def _exit_status(self, patience: float) -> int | None:
        deadline = time.monotonic() + patience
        while True:
            status: int | None = self._parent.ask(self.tree, {"do": "wait", "pid": self._pid}, 60)["status"]
            if status is not None:
                self._alive = False
            if status is not None or time.monotonic() >= deadline:
                return status
            time.sleep(0.001)

    def _crash(self, status: int | None) -> WorkerError:
        what = "closed its connection to the gate" if status is None else process.describe_exit(status)
        output = self.log.text().partition("Fatal Python error")[0].strip().splitlines()[-5:]
        lines = [f"the process {what}{self._place()}; run the test under pytest to debug it", *output]
        return self._failure("\n".join(line[:500] for line in lines))

    def _hang(self, timeout: float) -> WorkerError:
        self.log.forget()
        with contextlib.suppress(ProcessLookupError):
            os.kill(self._pid, signal.SIGUSR2)  # makes it write its stack
        time.sleep(0.2)
        return self._failure(
            f"it timed out after {timeout:g} s{self._place()}; "
            f"fix the hang, or raise --timeout or `timeout` in {CONFIG_FILE}"
        )

    def _place(self) -> str:
        """The innermost frame of the project's, in the stack that the process wrote last."""
        frames = (match for match in _FRAME.finditer(self.log.text()) if match[1].startswith(str(self.tree.folder)))
        return next((f" (at {match[1]}:{match[2]})" for match in frames), "")

    def _failure(self, message: str) -> WorkerError:
        self.kill()
        return WorkerError(self.tree, self.readable(message))

    def kill(self) -> None:
        process.signal_group(self._pid, signal.SIGKILL)
        if self._alive:
            with contextlib.suppress(WorkerError):  # wait, so that its memory is free before the next one starts
                self._exit_status(patience=30)
        self._alive, self.test = False, None

    def begin_quitting(self) -> None:
        """Let the session's fixtures clean up. `close` waits for that, within reason."""
        if self._alive and self._collected and self.test is None:
            self._quitting = True
            process.signal_group(self._pid, signal.SIGCONT)
            with contextlib.suppress(OSError):
                self._channel.send({"do": "quit"})

    def close(self) -> None:
        try:
            if self._quitting:
                with contextlib.suppress(EOFError, OSError):
                    self._channel.receive(timeout=10)
        finally:
            self.kill()
            self._channel.close()
            self.log.close()


def session_arguments(tree: Tree, private: os.PathLike[str]) -> list[str]:
    """Make node ids relative to the tree, and keep one session's files from the next."""
    return [
        f"--rootdir={tree.root}",
        f"--confcutdir={tree.root}",
        f"--basetemp={private}",
        f"--override-ini=cache_dir={private}-cache",
        "--color=no",
    ]
