"""Keeping two jobs on one host from timing on the same GPU or cores. A lock ends with its process."""

from __future__ import annotations

import contextlib
import os
import random
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import filelock

from perfgate.errors import PerfgateError
from perfgate.host.clock import Clock
from perfgate.progress import Progress

FOLDER_VARIABLE = "PERFGATE_LOCKS"
_FOLDER = "/tmp/.perfgate-locks"  # not $TMPDIR, of which each runner on a host has its own
_POLL_SECONDS = 0.2


@contextlib.contextmanager
def hold(kind: str, names: Sequence[str], count: int, clock: Clock, progress: Progress) -> Iterator[list[str]]:
    """Wait until `count` of the named things are free, and take them all at once. Waiting spends no budget."""
    folder = Path(os.environ.get(FOLDER_VARIABLE) or _FOLDER)
    announced = False
    while True:
        started = time.monotonic()
        with contextlib.ExitStack() as stack:
            taken: list[str] = []
            for name in names:
                if len(taken) < count and _take(folder / f"{kind}-{name}.lock", stack):
                    taken.append(name)
            if len(taken) == count:
                yield taken
                return
        if not announced:
            progress.stage(f"Waiting for a {kind} that another perfgate job holds")
            announced = True
        time.sleep(_POLL_SECONDS * random.uniform(0.5, 1.5))  # or two waiters could keep taking half each
        clock.forgive(time.monotonic() - started)


def _take(path: Path, stack: contextlib.ExitStack) -> bool:
    try:
        with contextlib.suppress(FileExistsError):
            path.parent.mkdir(parents=True)
            path.parent.chmod(0o777)  # runners may be different users
        stack.enter_context(filelock.FileLock(path, timeout=0, mode=0o666))
    except filelock.Timeout:
        return False
    except OSError as error:
        raise PerfgateError(
            f"cannot lock {path}: {error.strerror}; set {FOLDER_VARIABLE} to a folder that all jobs can write"
        ) from None
    return True
