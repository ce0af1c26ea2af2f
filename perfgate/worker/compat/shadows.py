"""Keeping a float64 twin of each of torch's storages, through its private dispatch modes.

Operators run as they always do, and then again on the twins. So views, writes in place and gradients need no
special treatment, and no code sees a dtype that it did not ask for.
"""

from __future__ import annotations

import contextlib
import importlib
import weakref
from collections.abc import Callable, Iterator
from typing import Any


class _Shadows:
    def __init__(self, torch: Any, widen: Callable[[Any], Any]) -> None:
        self._torch, self._widen = torch, widen
        self._tree = importlib.import_module("torch.utils._pytree")
        self._twins: weakref.WeakKeyDictionary[Any, tuple[Any, Any]] = weakref.WeakKeyDictionary()
        self._made: weakref.WeakSet[Any] = weakref.WeakSet()  # inside, so that they are no inputs

    def twin_of(self, value: Any) -> Any:
        """Or the value itself, if it has none."""
        twin = self._twin(value) if self._is_dense(value) else None
        return value if twin is None else twin.as_strided(value.shape, value.stride(), value.storage_offset())

    def run(self, operator: Any, args: Any, kwargs: Any) -> Any:
        tags = self._torch.Tag
        if operator.is_view or tags.inplace_view in operator.tags:
            return operator(*args, **kwargs)
        given = [value for value in self._tree.tree_leaves((args, kwargs)) if self._is_dense(value)]
        wide = None
        if tags.nondeterministic_seeded not in operator.tags and "empty" not in operator.name():
            wide = self._attempt(operator, args, kwargs)
        result = operator(*args, **kwargs)
        outputs, twins = self._tree.tree_leaves(result), self._tree.tree_leaves(wide)
        if wide is None and operator._schema.is_mutable:
            outputs += given[:1]
        for output, twin in zip(outputs, twins if len(twins) == len(outputs) else [None] * len(outputs), strict=True):
            if self._is_dense(output):
                self._keep(output, twin, is_new=all(output.untyped_storage() is not g.untyped_storage() for g in given))
        return result

    def _attempt(self, operator: Any, args: Any, kwargs: Any) -> Any:
        """None if it has no float64 version. What it gave in its own precision then goes on."""
        try:
            wide_args, wide_kwargs = self._tree.tree_map(self._wide, (args, kwargs))
            return operator(*wide_args, **wide_kwargs)
        except self._torch.cuda.OutOfMemoryError:
            raise
        except (RuntimeError, TypeError, IndexError):
            return None

    def _keep(self, output: Any, twin: Any, is_new: bool) -> None:
        storage = output.untyped_storage()
        if is_new:
            self._made.add(storage)
        if not self._is_dense(twin) or twin.shape != output.shape:
            self._twins.pop(storage, None)
        elif is_new:
            length = storage.nbytes() // output.itemsize
            elements = self._torch.empty(length, dtype=self._wide(output.dtype), device=output.device)
            self._twins[storage] = output.dtype, elements
            self.twin_of(output).copy_(twin)

    def _wide(self, value: Any) -> Any:
        torch = self._torch
        if isinstance(value, torch.dtype):
            if value.itemsize == 1:  # rounding to eight bits is what such a reference is for
                return value
            return torch.complex128 if value.is_complex else torch.float64 if value.is_floating_point else value
        if not isinstance(value, torch.Tensor):
            return value
        if not self._is_dense(value):
            raise TypeError("it has no twin")
        if self._twin(value) is None:
            storage = value.untyped_storage()
            elements = torch.empty(0, dtype=value.dtype, device=value.device).set_(storage)
            wide = self._wide(value.dtype)
            is_input = storage not in self._made and wide in (torch.float64, torch.complex128)
            self._twins[storage] = (
                value.dtype,
                (self._widen(elements) if is_input else elements).to(wide, copy=wide == value.dtype),
            )
        return self.twin_of(value)

    def _twin(self, tensor: Any) -> Any:
        storage = tensor.untyped_storage()
        dtype, twin = self._twins.get(storage, (None, None))
        return twin if dtype == tensor.dtype and len(twin) == storage.nbytes() // tensor.itemsize else None

    def _is_dense(self, value: Any) -> bool:
        torch = self._torch
        if type(value) not in (torch.Tensor, torch.nn.Parameter) or value.layout != torch.strided:
            return False
        return not (value.is_quantized or value.is_nested or value.is_meta or value.is_conj() or value.is_neg())


@contextlib.contextmanager
def shadowing(torch: Any, widen: Callable[[Any], Any]) -> Iterator[Callable[[Any], Any]]:
    """`widen` makes an input's twin. Gives a function from a tensor to its twin, for use afterwards."""
    shadows = _Shadows(torch, widen)

    class Mode(importlib.import_module("torch.utils._python_dispatch").TorchDispatchMode):  # type: ignore[misc]
        @classmethod
        def _should_skip_dynamo(cls) -> bool:
            return False  # or the first operator would import the compiler, which takes seconds

        def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            return shadows.run(operator, args, kwargs or {})

    attention = importlib.import_module("torch.nn.attention")
    with attention.sdpa_kernel(attention.SDPBackend.MATH), Mode():  # the fused ones have no float64
        yield shadows.twin_of
