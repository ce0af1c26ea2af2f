"""JAX's arrays. They are examined in NumPy, since each operation on them would be compiled first."""

from __future__ import annotations

import contextlib
import importlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

from perfgate.worker.backends.library import Library, Transform
from perfgate.worker.compat import jax as private


class Jax(Library):
    name = "jax"
    is_immutable = is_asynchronous = True

    def owns(self, kind: type) -> bool:
        return kind.__module__.startswith("jaxlib") and hasattr(kind, "block_until_ready")

    def holds_numbers(self, array: Any) -> bool:
        """An array that was donated to a call is gone."""
        return not array.is_deleted()

    def is_plain(self, array: Any) -> bool:
        return bool(array.is_fully_addressable)

    def readable(self, array: Any) -> Any:
        return sys.modules["numpy"].asarray(array)

    def clone(self, array: Any) -> Any:
        """A later call may be donated the array itself."""
        return self.module.device_put(array, may_alias=False)

    def on_device(self, array: Any) -> bool:
        return any(device.platform != "cpu" for device in array.sharding.device_set)

    def is_dense(self, array: Any) -> bool:
        return True

    def wait_for(self, array: Any) -> None:
        if not array.is_deleted():
            array.block_until_ready()

    def arrays_inside(self, thing: object) -> list[Any]:
        """It may be a class that is registered as a pytree, or an array of random keys."""
        try:
            return [leaf for leaf in self.module.tree_util.tree_leaves(thing) if isinstance(leaf, self.module.Array)]
        except Exception:  # a class flattens itself, and may fail in any way
            return []

    def adopt(self, values: Any, like: Any) -> Any:
        """It is committed to a device only if `like` is, or a jitted function would be compiled again."""
        return self.module.device_put(values, like.sharding if like.committed else None)

    @contextlib.contextmanager
    def in_float64(self, widen: Transform) -> Iterator[None]:
        owner = self.module if hasattr(self.module, "enable_x64") else importlib.import_module("jax.experimental")
        with owner.enable_x64(True):
            yield

    def obstacle_to_forking(self) -> str:
        return "JAX has started threads, which a fork would lack" if private.has_started() else ""

    def uses_gpu(self) -> bool:
        return private.has_started() and "cuda" in self.module.devices()[0].client.platform_version.lower()

    def peak_of(self, call: Callable[[], object]) -> int:
        """By what XLA has planned for each program. Its allocator cannot forget a peak, and rounds by what is free."""

        def live_bytes() -> int:
            return sum(array.nbytes for array in self.module.live_arrays())

        held, peaks = live_bytes(), []
        with private.watching_programs(lambda needed: peaks.append(live_bytes() + needed)):
            result = call()
        peaks.append(live_bytes())
        del result
        return max(0, max(peaks) - held)

    def peak_bytes(self) -> int:
        """It never gives memory back."""
        return int(self._statistics().get("peak_pool_bytes", 0))

    def cached_bytes(self) -> int:
        statistics = self._statistics()
        return int(statistics.get("pool_bytes", 0) - statistics.get("bytes_in_use", 0))

    def _statistics(self) -> dict[str, int]:
        return self.module.local_devices()[0].memory_stats() or {}
