"""The folder that holds a run's trees and logs, and the promise that nothing outlives the run."""

from __future__ import annotations

import contextlib
import fcntl
import itertools
import os
import re
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

RUN_VARIABLE = "PERFGATE_RUN"
_PREFIX = "perfgate-"
_LOCK = "running.lock"
_ENDING_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}


class Scratch:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._numbers = itertools.count()

    def fresh(self, kind: str) -> Path:
        """An unused path. All paths of one kind have the same length, and so shift no process's memory layout."""
        (self.root / kind).mkdir(exist_ok=True)
        return self.root / kind / f"{next(self._numbers):06d}"

    def readable(self, text: str) -> str:
        """Text with the scratch folders taken out of its paths, and nothing that UTF-8 cannot hold."""
        text = text.encode(errors="backslashreplace").decode()
        return re.sub(re.escape(str(self.root)) + r"/trees/\d+/(code|site)/", "", text)


@contextlib.contextmanager
def open_scratch() -> Iterator[Scratch]:
    """Every process that inherits RUN_VARIABLE from this run is killed on the way out, and the folder removed."""
    _remove_abandoned()
    with _interruptible():
        root = Path(tempfile.mkdtemp(prefix=_PREFIX)).resolve()
        try:
            with open(root / "starting.lock", "w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                os.rename(lock.name, root / _LOCK)
                (root / "tmp").mkdir()
                with _janitor(root):
                    yield Scratch(root)
        finally:
            blocked = signal.pthread_sigmask(signal.SIG_BLOCK, _ENDING_SIGNALS)  # a second Ctrl-C must wait
            try:
                _destroy(root)
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, blocked)


@contextlib.contextmanager
def _janitor(root: Path) -> Iterator[None]:
    """A process that clears up if this one is killed outright. It runs this file, and waits for its input to end."""
    command = [sys.executable, "-I", "-S", __file__, str(root)]
    silent = subprocess.DEVNULL
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=silent, stderr=silent, start_new_session=True
    ) as child:
        try:
            yield
        finally:
            child.kill()


@contextlib.contextmanager
def _interruptible() -> Iterator[None]:
    """Make a cancelled job or a closed terminal unwind as Ctrl-C does."""
    numbers = [signal.SIGTERM, signal.SIGHUP] if threading.current_thread() is threading.main_thread() else []
    numbers = [number for number in numbers if signal.getsignal(number) is signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def _remove_abandoned() -> None:
    """Clear up after runs that were killed outright."""
    for path in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/{_LOCK}"):
        with contextlib.suppress(OSError), path.open() as lock:
            if path.parent.lstat().st_uid == os.getuid() and not path.parent.is_symlink():
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                _destroy(path.parent.resolve())


def _destroy(root: Path) -> None:
    deadline = time.monotonic() + 10
    while (pids := list(_processes_of(root))) and time.monotonic() < deadline:
        for pid in pids:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.01)
    shutil.rmtree(root, ignore_errors=True)
    if root.exists():  # a build left read-only folders
        for folder, children, _ in os.walk(root):
            for child in (Path(folder, name) for name in children if not Path(folder, name).is_symlink()):
                with contextlib.suppress(OSError):
                    child.chmod(stat.S_IRWXU)
        shutil.rmtree(root, ignore_errors=True)


def _processes_of(root: Path) -> Iterator[int]:
    """Found by their environment, because a daemon leaves its process group and session."""
    mark = os.fsencode(f"{RUN_VARIABLE}={root}\0")
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if mark in Path("/proc", name, "environ").read_bytes():
                yield int(name)


if __name__ == "__main__":
    sys.stdin.buffer.read()
    _destroy(Path(sys.argv[1]))
