"""NumPy's arrays, also with the short floats of ml_dtypes."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

from perfgate.worker.backends.library import Arithmetic, Backing
from perfgate.worker.process.mappings import regions


class NumPy(Arithmetic):
    name = "numpy"
    allocators = ("empty", "empty_like", "zeros", "zeros_like")
    seeded_module = "numpy.random"  # which NumPy imports only when it is first used

    def owns(self, kind: type) -> bool:
        return issubclass(kind, self.module.ndarray | self.module.generic)

    def holds_numbers(self, array: Any) -> bool:
        return array.dtype.kind in "biufc" or array.dtype.type.__module__ == "ml_dtypes"

    def is_plain(self, array: Any) -> bool:
        return type(array) is self.module.ndarray

    def parts_of(self, array: Any) -> dict[str, Any]:
        if not isinstance(array, self.module.ndarray) or self.is_plain(array):
            return {}
        if hasattr(array, "mask"):
            return {"filled(0)": self.module.asarray(array.filled(0)), "mask": array.mask}
        return {"view()": self.module.asarray(array)}

    def overlap(self, left: Any, right: Any) -> bool:
        return bool(self.module.may_share_memory(left, right))

    def backing(self, array: Any) -> Backing:
        owner = array
        while isinstance(owner.base, self.module.ndarray):
            owner = owner.base
        return Backing.PRIVATE if owner.flags.owndata else backing_at(array.ctypes.data)

    def is_writable(self, array: Any) -> bool:
        return bool(array.flags.writeable)

    def seed(self, value: int) -> None:
        if seed := getattr(sys.modules.get(self.seeded_module), "seed", None):
            seed(value)

    def keep_random_state(self) -> Callable[[], object]:
        random = sys.modules.get(self.seeded_module)
        return functools.partial(random.set_state, random.get_state()) if random else lambda: None

    def dtype(self, name: str) -> Any:
        return self.module.dtype(name)

    def cast(self, array: Any, dtype: str) -> Any:
        return array.astype(dtype, copy=False)

    def flat(self, array: Any) -> Any:
        return array.reshape(-1)

    def real_parts(self, elements: Any) -> Any:
        return self.module.ascontiguousarray(elements).view(elements.real.dtype)

    def host_address(self, array: Any) -> int:
        return int(array.ctypes.data) if array.ndim and array.flags.c_contiguous else 0


def backing_at(address: int) -> Backing:
    """Of host memory that no library has allocated itself."""
    permissions = next((region.permissions for region in regions() if region.start <= address < region.end), "")
    if "w" not in permissions:
        return Backing.READ_ONLY
    return Backing.SHARED if "s" in permissions else Backing.PRIVATE
