"""The processes that fork workers. Both sides' workers come from the same one, so its luck favours neither."""

from __future__ import annotations

import contextlib
import signal
import socket
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from perfgate.host import process
from perfgate.host.trees import Tree
from perfgate.sources.runtime import Runtime
from perfgate.wire.channel import Channel
from perfgate.wire.protocol import Exited, Fork, Preload, Preloaded, Reap

_PATIENCE = 300  # seconds: importing torch from a network disk can take minutes
_ENDING_SECONDS = 20


class Parent:
    def __init__(
        self, runtime: Runtime, env: Mapping[str, str], private: bool = False, under: Sequence[str] = ()
    ) -> None:
        """`under` is the start of a command that runs another."""
        self.private = private  # it serves one worker, and ends with it
        self._log = process.Log(runtime.scratch.fresh("logs"))
        self._lock = threading.Lock()  # lanes share it
        self._preloads, self._usable = 0, True
        ours, theirs = socket.socketpair()
        ours.settimeout(_PATIENCE)
        self._channel = Channel(ours)
        with theirs:
            command = [*under, runtime.python, "-m", "perfgate.worker.runtime.parent", str(theirs.fileno())]
            self._process = process.start(command, runtime.worker_home, env, self._log, [theirs.fileno()])

    def preload(self, request: Preload) -> None:
        """In the background."""
        with self._talking():
            self._channel.send(request)
            self._preloads += 1

    def is_usable(self) -> bool:
        with self._talking():
            self._await_preloads()
        return self._usable and self._process.poll() is None

    def fork(self, request: Fork, descriptors: tuple[int, int]) -> None:
        """If that fails, the worker's socket closes."""
        with self._talking():
            self._channel.send(request, descriptors)

    def reap(self, pid: int) -> int | None:
        """Wait for a worker that is ending, so that its memory is free. Returns its status, unless this has ended."""
        with self._talking():
            self._await_preloads()
            self._channel.send(Reap(pid))
            exited = self._channel.receive()
            return exited.status if isinstance(exited, Exited) else None
        return None

    def obituary(self) -> str:
        process.signal_group(self._process.pid, signal.SIGKILL)
        what = process.describe_exit(self._process.wait())
        return f"the Python that starts the workers {what}\n{self._log.tail(3)}".strip()

    def finish(self) -> str:
        """Close it, after letting it end by itself. Returns the end of what it has printed."""
        self._channel.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_ENDING_SECONDS)
        printed = self._log.text()
        self.close()
        return printed

    def close(self) -> None:
        self._channel.close()
        process.signal_group(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._log.close()

    def _await_preloads(self) -> None:
        while self._preloads:
            self._usable &= self._channel.receive() == Preloaded(usable=True)
            self._preloads -= 1

    @contextlib.contextmanager
    def _talking(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except (EOFError, OSError):
                self._usable = False
                process.signal_group(self._process.pid, signal.SIGKILL)


class Parents:
    """A bare parent for trees that nothing is known of, and one that has imported what the surveyed trees share."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._lock = threading.Lock()
        self._all: list[Parent] = []
        self._bare: Parent | None = None
        self._loaded: Parent | None = None
        self._shared = Preload([], [], [])
        self._parts_are_safe = True

    @property
    def started(self) -> int:
        return len(self._all)

    @property
    def libraries(self) -> set[str]:
        """That a parent has been asked to import."""
        return _libraries(self._shared)

    def parent_for(self, tree: Tree, loaded: bool) -> Parent:
        env = self._runtime.parent_environment(tree)
        if tree.own_env or not self._can_serve_all(env):
            return Parent(self._runtime, env, private=True)
        with self._lock:
            if loaded and self._loaded and self._shared.parts and not self._loaded.is_usable():
                self._parts_are_safe, self._loaded = False, None
                self.share(tree, self._shared)
            if loaded and self._loaded and self._loaded.is_usable():
                return self._loaded
            if not (self._bare and self._bare.is_usable()):
                self._bare = self._start(env)
            return self._bare

    def share(self, tree: Tree, request: Preload) -> None:
        """Begin importing. If the parts spoil the parent, another imports the libraries alone; failing that, none."""
        if not _libraries(self._shared) <= _libraries(request):
            self._loaded = None
        self._shared = request if self._parts_are_safe else replace(request, parts=[])
        env = self._runtime.parent_environment(tree)
        if (request.modules or self._shared.parts) and self._can_serve_all(env):
            self._loaded = self._loaded or self._start(env)
            self._loaded.preload(self._shared)

    def close(self) -> None:
        while self._all:
            self._all.pop().close()

    def _start(self, env: Mapping[str, str]) -> Parent:
        self._all.append(Parent(self._runtime, env))
        return self._all[-1]

    def _can_serve_all(self, env: Mapping[str, str]) -> bool:
        """LD_LIBRARY_PATH may name a tree. The loader reads it when a process starts, so no other can share that."""
        trees = str(self._runtime.scratch.root / "trees")
        return self._runtime.shares_parents and not any(trees in value for value in env.values())


def _libraries(request: Preload) -> set[str]:
    return {*request.modules, *(part.partition(".")[0] for part in request.parts)}
