"""torch's private parts."""

from __future__ import annotations

import contextlib
import json
import re
import sys
import tempfile
import warnings
from collections.abc import Iterator
from typing import Any

from perfgate.worker.backends.cuda.device import Event
from perfgate.worker.compat import lacking

_EVENT = ("name", "device_type", "correlation_id", "is_user_annotation", "start_ns", "duration_ns")
_ORIGINALS: dict[str, Any] = {}
_USUALLY_REPLACED = ("mul.Tensor", "eq.Tensor", "sum.dim_IntList", "all", "abs.out", "fill_.Scalar")


def missing(torch: Any) -> list[str]:
    """Of what the GPU's meters need."""
    return lacking(torch, "torch", ["cuda._sleep", *(f"_C._autograd._KinetoEvent.{name}" for name in _EVENT)])


def spin(torch: Any, cycles: int) -> None:
    """Keep the current stream busy."""
    torch.cuda._sleep(cycles)


def keep_own_kernels(torch: Any) -> None:
    """Call before a project can replace torch's operators with its own, which the meters must not run."""
    for name in ("fill_.Scalar", "heaviside_"):
        with contextlib.suppress(AttributeError, RuntimeError):  # an old torch, or one without CUDA
            _ORIGINALS[name] = torch.library.get_kernel(f"aten::{name}", "CUDA")


def zero(torch: Any, tensor: Any) -> None:
    if kernel := _ORIGINALS.get("fill_.Scalar"):
        kernel.call_boxed(torch.DispatchKeySet(torch.DispatchKey.CUDA), tensor, 0)
    else:
        tensor.zero_()


def heaviside(torch: Any, tensor: Any) -> None:
    if kernel := _ORIGINALS.get("heaviside_"):
        kernel.call_boxed(torch.DispatchKeySet(torch.DispatchKey.CUDA), tensor, tensor)
    else:
        tensor.heaviside_(tensor)


def owns_its_memory(torch: Any, tensor: Any) -> bool:
    """Whether no other tensor can see this one's storage. False where that cannot be known."""
    if lacking(torch, "torch", ["_C._storage_Use_Count"]):
        return False

    def users(of: Any) -> int:
        storage = of.untyped_storage()
        return int(torch._C._storage_Use_Count(storage._cdata))

    return users(tensor) == users(torch.empty(1))


class Trace:
    """CUPTI's records, from now until `stop`, without the seconds that torch's profiler spends on arranging them."""

    def __init__(self, torch: Any) -> None:
        self._cuda = torch.autograd.DeviceType.CUDA
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            self._profile = torch.autograd.profiler.profile(use_cpu=False, use_device="cuda", use_kineto=True)
            self._profile.__enter__()

    def stop(self) -> Iterator[Event]:
        self._profile.__exit__(None, None, None)
        return (self._event(raw) for raw in self._profile.kineto_results.events() if not raw.is_user_annotation())

    def _event(self, raw: Any) -> Event:
        start = raw.start_ns()
        return Event(
            raw.name(), raw.device_type() == self._cuda, raw.correlation_id(), start, start + raw.duration_ns()
        )

    def in_chrome_format(self) -> list[dict[str, Any]]:
        with tempfile.TemporaryDirectory() as folder:
            self._profile.export_chrome_trace(f"{folder}/trace.json")
            with open(f"{folder}/trace.json", errors="replace") as file:
                return list(json.load(file, strict=False)["traceEvents"])


def operators_are_replaced() -> bool:
    """As FlagGems does. Looking at a result with them would compile, and trust, the code under test."""
    dump = getattr(sys.modules.get("torch._C"), "_dispatch_dump", lambda name: "")
    return any(re.search(r"(CUDA|CPU) \(inactive\)", dump(f"aten::{name}")) for name in _USUALLY_REPLACED)
