"""Having a side's Python compile kernels from their signatures."""

from __future__ import annotations

import contextlib
import math
import os
import signal
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from perfgate.host import process
from perfgate.host.trees import Tree
from perfgate.model.result import Signature
from perfgate.sources.runtime import Runtime

_LEAST_TASKS = 6  # for a process, which must first import the project


class Task(msgspec.Struct):
    signature: Signature
    target: int
    compiles: bool = True  # or else it asks for a digest of the intermediate code


class Reply(msgspec.Struct):
    digest: str = ""
    binary: str = ""
    shared: int = 0
    tool: str = ""
    error: str = ""  # from the compiler
    unfit: str = ""  # why the signature does not fit this side
    broken: str = ""  # why the side cannot be asked


def ask(runtime: Runtime, trees: Sequence[Tree], tasks: Sequence[Task], timeout: float) -> list[list[Reply]]:
    """For each tree, a reply to each task. `timeout` is for one of them."""
    if not tasks:
        return [[] for _ in trees]
    count = max(1, min(len(os.sched_getaffinity(0)) // len(trees), len(tasks) // _LEAST_TASKS))
    size = math.ceil(len(tasks) / count)
    shares = [tasks[first : first + size] for first in range(0, len(tasks), size)]
    with contextlib.ExitStack() as stack:
        sides = [[_Compiler.start(runtime, tree, share, stack) for share in shares] for tree in trees]
        return [[reply for compiler in side for reply in compiler.finish(timeout)] for side in sides]


@dataclass
class _Compiler:
    runtime: Runtime
    tree: Tree
    tasks: Sequence[Task]
    child: subprocess.Popen[bytes]
    log: process.Log
    replies: Path

    @classmethod
    def start(cls, runtime: Runtime, tree: Tree, tasks: Sequence[Task], stack: contextlib.ExitStack) -> _Compiler:
        asked, replies = runtime.scratch.fresh("tasks"), runtime.scratch.fresh("replies")
        asked.write_bytes(msgspec.json.Encoder().encode_lines(tasks))
        replies.touch()
        log = stack.enter_context(contextlib.closing(process.Log(runtime.scratch.fresh("logs"))))
        env = runtime.environment(tree, gpu="")
        env.pop("TRITON_INTERPRET", None)
        command = [runtime.python, "-m", "perfgate.worker.kernels.ahead", str(asked), str(replies)]
        child = stack.enter_context(process.start(command, runtime.worker_home, env, log))
        stack.callback(process.signal_group, child.pid, signal.SIGKILL)
        return cls(runtime, tree, tasks, child, log, replies)

    def finish(self, timeout: float) -> list[Reply]:
        """A compiler that crashes or hangs fails its task, and another takes up the rest."""
        status, readable = self._wait(timeout), self.runtime.scratch.readable
        text = self.replies.read_text()
        replies = msgspec.json.Decoder(Reply).decode_lines(text[: text.rfind("\n") + 1])
        for reply in replies:
            reply.error, reply.broken = readable(reply.error), readable(reply.broken)
        rest = self.tasks[len(replies) :]
        if not rest:
            return replies
        what = f"ran past {timeout:g} s" if status is None else process.describe_exit(status)
        message = readable(f"the process {what}\n{self.log.tail(5)}".strip())
        if not rest[0].compiles:
            return [*replies, *(Reply(broken=message) for _ in rest)]
        return [*replies, Reply(error=message), *ask(self.runtime, [self.tree], rest[1:], timeout)[0]]

    def _wait(self, timeout: float) -> int | None:
        written, deadline = 0, time.monotonic() + timeout
        while time.monotonic() < deadline:
            with contextlib.suppress(subprocess.TimeoutExpired):
                return self.child.wait(process.POLL_SECONDS)
            self.log.drain()
            if (size := self.replies.stat().st_size) > written:
                written, deadline = size, time.monotonic() + timeout
        process.signal_group(self.child.pid, signal.SIGKILL)
        return None
