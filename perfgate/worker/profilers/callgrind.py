"""In a worker that runs under Valgrind: having Callgrind count some calls, and nothing else."""

from __future__ import annotations

import ctypes
import functools
import mmap
import platform
from collections.abc import Callable

from perfgate.worker.benchmark import Target
from perfgate.worker.profilers.native import run_calls

# A program asks Valgrind for something with four rotations that cancel out, and one more idle instruction. Each of
# these is a function of a pointer to the request, which does that and returns; there may be no compiler to make it.
_ASKING = {
    "x86_64": bytes.fromhex("4889f8 48c1c703 48c1c70d 48c1c73d 48c1c733 4887db c3"),
    "aarch64": bytes.fromhex("e40300aa 8c0dcc93 8c35cc93 8ccdcc93 8cf5cc93 4a010aaa c0035fd6"),
}
_DUMP, _ZERO, _TOGGLE, _, _START, _STOP = range(0x43540000, 0x43540006)  # as in <valgrind/callgrind.h>


@functools.cache
def _asker() -> tuple[Callable[..., None], mmap.mmap]:
    page = mmap.mmap(-1, mmap.PAGESIZE, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
    page.write(_ASKING[platform.machine()])
    return ctypes.CFUNCTYPE(None, ctypes.c_void_p)(ctypes.addressof(ctypes.c_char.from_buffer(page))), page


def _ask(request: int) -> None:
    _asker()[0]((ctypes.c_ulong * 6)(request))


def count_calls(target: Target, calls: int) -> None:
    """Callgrind writes the counts to a new file."""
    for _ in range(calls):  # Python specialises code that it has run a few times
        target.call()
    _ask(_START)
    _ask(_TOGGLE)
    try:
        _ask(_ZERO)
        run_calls(target, calls, lambda _: _ask(_TOGGLE))
        _ask(_DUMP)
    finally:
        _ask(_TOGGLE)
        _ask(_STOP)
