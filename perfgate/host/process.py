"""Child processes: their output, their time limits and the ways they end."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import subprocess
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

# Set by git for hooks. Left in place they would send commands in other folders to the user's repository and index.
GIT_LOCATION_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR")
_ENDED = ("zombie", "dead")
_STOP_SECONDS = 0.01
POLL_SECONDS = 0.1
_KEPT_BYTES = 16 << 10
_CONTROL = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f]")


class Log:
    """A child's output. Only the end is kept, so that a talkative benchmark cannot fill the disk."""

    def __init__(self, path: Path) -> None:
        self.descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND)
        path.unlink()
        self._dropped = 0
        self._tail = b""

    def drain(self) -> int:
        """Empty the file, and return how many bytes have been written in all."""
        if size := os.fstat(self.descriptor).st_size:
            ending = os.pread(self.descriptor, _KEPT_BYTES, max(0, size - _KEPT_BYTES))
            os.ftruncate(self.descriptor, 0)
            self._tail = (self._tail + ending)[-_KEPT_BYTES:]
            self._dropped += size
        return self._dropped

    def forget(self) -> None:
        self.drain()
        self._tail = b""

    def text(self) -> str:
        self.drain()
        return _CONTROL.sub("", self._tail.decode(errors="replace")).strip()

    def tail(self, lines: int = 12) -> str:
        return "\n".join(line[:300] for line in self.text().splitlines()[-lines:])

    def close(self) -> None:
        os.close(self.descriptor)


def signal_group(pid: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, number)


@contextlib.contextmanager
def confined_to(cores: Iterable[int] | None) -> Iterator[None]:
    """Keep this thread to the cores, and with it the processes that it starts."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores or allowed)
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def await_stop(pid: int) -> None:
    """For a moment, until a process that has been sent SIGSTOP has taken it, and so stopped its other threads."""
    deadline = time.monotonic() + _STOP_SECONDS
    while _state(pid) not in ("stopped", *_ENDED) and time.monotonic() < deadline:
        time.sleep(1e-5)


def has_ended(pid: int) -> bool:
    """Also of a process that is not this one's child."""
    return _state(pid) in _ENDED


def cpu_seconds(pid: int) -> float:
    """That it and its descendants have used so far."""
    import psutil

    total = 0.0
    with contextlib.suppress(psutil.Error):
        own = psutil.Process(pid)
        for one in [own, *own.children(recursive=True)]:
            total += sum(one.cpu_times()[:4])
    return total


def _state(pid: int) -> str:
    import psutil  # late: only a call with several threads, or a lost worker, needs it

    try:
        return str(psutil.Process(pid).status())
    except psutil.Error:
        return "dead"


def start(
    command: Sequence[str], cwd: Path, env: Mapping[str, str], log: Log, pass_fds: Sequence[int] = ()
) -> subprocess.Popen[bytes]:
    """In its own session: Ctrl-C reaches the gate alone, which then ends its children in order."""
    return subprocess.Popen(
        command,
        cwd=cwd,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=log.descriptor,
        stderr=log.descriptor,
        pass_fds=pass_fds,
        start_new_session=True,
    )


def run(
    command: Sequence[str],
    cwd: Path,
    env: Mapping[str, str],
    log: Log,
    timeout: float,
    progressed: Callable[[], bool] = lambda: False,
) -> int | None:
    """The exit status, or None after `timeout` seconds without progress."""
    process = start(command, cwd, env, log)
    deadline = time.monotonic() + timeout
    try:
        while time.monotonic() < deadline:
            with contextlib.suppress(subprocess.TimeoutExpired):
                return process.wait(POLL_SECONDS)
            log.drain()
            if progressed():
                deadline = time.monotonic() + timeout
        return None
    finally:
        signal_group(process.pid, signal.SIGKILL)
        process.wait()


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    name = next((number.name for number in signal.Signals if number == -status), f"signal {-status}")
    hint = ", which often means that memory ran out" if -status == signal.SIGKILL else ""
    return f"was killed by {name} ({signal.strsignal(-status)}){hint}"
