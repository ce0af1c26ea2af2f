"""Tuning a kernel once.

A tuner that is given the same kernel twice may choose differently by chance, and identical code would then look slower
in every worker of one side. So the first to time a configuration writes the outcome down, and all others read it.
"""

from __future__ import annotations

import hashlib
import json
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from perfgate.wire.protocol import TuningRecords
from perfgate.worker.backends import gpu
from perfgate.worker.compat import triton
from perfgate.worker.process.import_hooks import when_imported


def share_choices(records: TuningRecords) -> None:
    """Call before the project is imported."""

    def take_over(autotuner: ModuleType) -> None:
        if not triton.missing(autotuner):  # or Triton's own cache of choices stands in
            triton.take_over_tuners(autotuner, lambda candidate, time: _timings(records, candidate, time))

    when_imported(triton.AUTOTUNER, take_over)


def _timings(records: TuningRecords, candidate: triton.Candidate, time: Callable[[], Any]) -> Any:
    """Within a check the tuner's key decides, as it does in one process. A kept record must match in shape too."""
    torch = gpu.active_torch()
    facts = [candidate.question, candidate.config, sys.modules["triton"].__version__]
    facts.append(torch.cuda.get_device_name() if torch else "")
    files = [_file(records.this_check, facts)]
    if records.kept:
        files.append(_file(records.kept, [*facts, candidate.arguments]))
    known = next((timings for timings in map(_read, files) if timings is not None), None)
    if known is None:
        known = time()
        due = files
    else:
        due = [file for file in files[:1] if not file.exists()]
        if records.always_tune:
            time()
    for file in due:
        draft = file.with_suffix(f".{os.getpid()}")
        draft.write_text(json.dumps(known, default=float))
        draft.replace(file)
    return known


def _read(file: Path) -> Any:
    """None if it is missing or damaged."""
    try:
        return json.loads(file.read_bytes())
    except (OSError, ValueError):
        return None


def _file(folder: str, facts: Sequence[str]) -> Path:
    return Path(folder, hashlib.sha256(repr(facts).encode()).hexdigest())
