"""Tuning a kernel once, with its configurations compiled on every core.

A tuner that is given the same kernel twice may choose differently by chance, and identical code would then look slower
in every worker of one side. So the first to time a configuration writes the outcome down, and all others read it.
"""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import json
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from perfgate.wire.protocol import TuningRecords
from perfgate.worker.backends import gpu
from perfgate.worker.compat import triton
from perfgate.worker.kernels import compiling
from perfgate.worker.process import sharing
from perfgate.worker.process.import_hooks import when_imported

_FINALISTS = 3  # configurations that are timed in full, after all have been timed briefly
_OUT_OF_THE_RACE = 1.1  # times the quickest
_HOSTS_JITTER = 0.005  # milliseconds. In a brief timing of a short kernel, the GPU often waits for the launch.
_NICENESS = 10  # of the compiling threads, since the other side may be timing

_borrowing: list[bool] = []


def share_choices(records: TuningRecords) -> None:
    """Call before the project is imported."""

    def take_over(autotuner: ModuleType) -> None:
        if not triton.missing(autotuner):  # or Triton's own cache of choices stands in
            triton.take_over_tuners(autotuner, lambda contest, config: _timings(records, contest, config))

    when_imported(triton.AUTOTUNER, take_over)


@contextlib.contextmanager
def borrowing_choices(only_if_forgotten: bool = False) -> Iterator[None]:
    """Inside, no configuration is timed: for a call that it has not met, a tuner keeps its latest choice.

    `only_if_forgotten`: that holds only for the tuners that can be made to forget it afterwards.
    """
    _borrowing.append(only_if_forgotten)
    try:
        with triton.forgetting_choices() if only_if_forgotten else contextlib.nullcontext():
            yield
    finally:
        _borrowing.pop()


def _borrowed(contest: triton.Contest, config: Any) -> list[float]:
    if config is contest.configs[0]:
        compiling.compiled.append(f"the tuner of {contest.name}")
    return [float(config is not contest.latest_choice)] * 3


def _timings(records: TuningRecords, contest: triton.Contest, config: Any) -> Any:
    book = _Book(records, contest)
    if _borrowing and (contest.can_forget or not _borrowing[-1]) and book.read(config) is None:
        return _borrowed(contest, config)
    if records.always_tune:  # its time is gated, so it does just what it would by itself
        return book.keep(config, contest.time(config))
    if book.read(config) is None:
        with contextlib.ExitStack() as stack:
            gpu.synchronize()
            with sharing.compiling(f"{contest.name} in {len(contest.configs)} configurations"):
                stack.enter_context(book.locked())
                due = [one for one in contest.configs if book.read(one) is None]
                _compile(contest, due)
            with sharing.alone(f"tuning {contest.name}"):
                for one, timings in _race(contest, due):
                    book.keep(one, timings)
    return book.keep(config, book.read(config))


def _compile(contest: triton.Contest, configs: Sequence[Any]) -> None:
    """One that does not compile will fail again when it is timed, where the tuner expects that."""
    if len(configs) < 2 or not (compile_one := contest.compiler()):
        return
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(len(os.sched_getaffinity(0)), initializer=_give_way) as threads:
        for config in configs:
            threads.submit(compile_one, config)


def _give_way() -> None:
    with contextlib.suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), _NICENESS)


def _race(contest: triton.Contest, configs: Sequence[Any]) -> list[tuple[Any, Any]]:
    """Each configuration with its timings. The tuner's own method decides between the quickest few."""
    if len(configs) <= _FINALISTS or not contest.can_be_brief:
        return [(config, contest.time(config)) for config in configs]
    heats = sorted(((config, contest.time_briefly(config)) for config in configs), key=lambda pair: pair[1])
    quickest = heats[0][1][0]
    close = [
        config
        for place, (config, timings) in enumerate(heats)
        if timings[0] <= quickest + _HOSTS_JITTER or (place < _FINALISTS and timings[0] <= _OUT_OF_THE_RACE * quickest)
    ]
    finals = [(config, contest.time(config)) for config in close]
    # A long run may lower the card's clock, which must not hand the win to one that had only a short one.
    least = max(timings[0] for _, timings in finals)
    others = [
        (config, timings if timings[0] > least else [1.001 * least] * len(timings))
        for config, timings in heats[len(close) :]
    ]
    return [*finals, *others]


class _Book:
    """Within a check the tuner's key decides, as it does in one process. A kept record must match in shape too."""

    def __init__(self, records: TuningRecords, contest: triton.Contest) -> None:
        self._records, self._contest = records, contest
        torch = gpu.active_torch()
        self._setting = [sys.modules["triton"].__version__, torch.cuda.get_device_name() if torch else ""]

    def read(self, config: Any) -> Any:
        return next((timings for timings in map(_read, self._files(config)) if timings is not None), None)

    def keep(self, config: Any, timings: Any) -> Any:
        """Returns those that stand, which are any that were there before."""
        known, files = self.read(config), self._files(config)
        due = files if known is None else [file for file in files[:1] if not file.exists()]
        timings = timings if known is None else known
        for file in due:
            draft = file.with_suffix(f".{os.getpid()}")
            draft.write_text(json.dumps(timings, default=float))
            draft.replace(file)
        return timings

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """While the other side tunes the same kernel, this one waits for its outcome."""
        with _file(self._records.this_check, [self._contest.question]).open("a") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield

    def _files(self, config: Any) -> list[Path]:
        facts, kept = [self._contest.question, str(config), *self._setting], self._records.kept
        own = _file(self._records.this_check, facts)
        return [own, _file(kept, [*facts, self._contest.arguments])] if kept else [own]


def _read(file: Path) -> Any:
    """None if it is missing or damaged."""
    try:
        return json.loads(file.read_bytes())
    except (OSError, ValueError):
        return None


def _file(folder: str, facts: Sequence[str]) -> Path:
    return Path(folder, hashlib.sha256(repr(facts).encode()).hexdigest())
