"""Calling GPU cases once under NVIDIA's compute-sanitizer."""

from __future__ import annotations

import re
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from perfgate.engine.interfaces import SamplerError
from perfgate.errors import PerfgateError
from perfgate.model.evidence import SurveyedCase
from perfgate.sources.pytest.parents import Parent
from perfgate.sources.pytest.workers import Worker
from perfgate.sources.sampler import way_to

# With torch's cache, the sanitizer sees one large allocation where the kernel sees many small ones.
VARIABLES = {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
_OPTIONS = "--tool memcheck --target-processes all --report-api-errors no --show-backtrace device --print-limit 3"
_FAULT = re.compile(
    r"^=+ (\S.*)\n=+\s+at (.*)\n(?:=+\s+by thread.*\n)?(?:=+\s+.*\n=+\s+and is (.*?) (?:the nearest|nearest))?",
    re.MULTILINE,
)
_PLACE = re.compile(r"(?P<kernel>.*?)(?:\+0x[0-9a-f]+)?(?: in (?P<line>\S+?:\d+)(?::(?P<name>.*))?)?")
_TROUBLE = re.compile(r"^=+ Error: (?!process didn't terminate)(.*)", re.MULTILINE)


@dataclass
class Sanitized:
    faults: dict[str, str] = field(default_factory=dict)  # by case
    failures: dict[str, str] = field(default_factory=dict)  # the cases that it could not run, each with why


def find_command() -> list[str]:
    program = shutil.which("compute-sanitizer") or shutil.which("/usr/local/cuda/bin/compute-sanitizer")
    if not program:
        raise PerfgateError("--sanitize needs compute-sanitizer, which comes with the CUDA toolkit; put it on the PATH")
    return [program, *_OPTIONS.split()]


def sanitize(cases: Sequence[SurveyedCase], start: Callable[[], tuple[Parent, Worker]], broken: set[str]) -> Sanitized:
    """The cases share a process until one fails, since a fault ends its use of the GPU."""
    found, waiting, broken = Sanitized(), list(cases), set(broken)
    while waiting:
        parent, worker = start()
        called, failure = [], ""
        try:
            while waiting:
                called.append(case := waiting.pop(0))
                worker.ask(replace(way_to(case, broken - {case.id}), calls=1, starts_cupti=False))
        except SamplerError as error:
            failure = str(error).splitlines()[0]
        finally:
            worker.close(gracefully=not failure)()
            log = parent.finish()
        last = called[-1].id
        if fault := first_fault(log):
            found.faults[last] = worker.readable(fault)
        elif trouble := _TROUBLE.search(log):
            found.failures |= dict.fromkeys([case.id for case in (*called, *waiting)], trouble[1])
            return found
        elif failure:
            found.failures[last] = failure
        elif "ERROR SUMMARY" not in log:
            found.failures |= dict.fromkeys([case.id for case in called], "it gave no summary")
        broken.add(last)
    return found


def first_fault(log: str) -> str:
    fault = _FAULT.search(log + "\n")
    place = fault and _PLACE.fullmatch(fault[2])
    if not (fault and place):
        return ""
    what, kernel = fault[1].replace("__", ""), place["name"] or place["kernel"]
    where = f"at {place['line']}" if place["line"] else "(compile with -lineinfo for the source line)"
    distance = f", {fault[3]} an allocation" if fault[3] else ""
    return f"compute-sanitizer: {what[0].lower()}{what[1:]}{distance}, in `{kernel[:100]}` {where}"
