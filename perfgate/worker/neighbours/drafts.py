"""A neighbour as the lines of a test, which set `found` to the output in question."""

from __future__ import annotations

import ast
import enum
import math
import re
from typing import Any

from perfgate.wire.neighbours import Neighbour
from perfgate.worker.backends import arrays
from perfgate.worker.calls import seeds
from perfgate.worker.neighbours import autograd
from perfgate.worker.neighbours.call import Call, Recipe, Stored
from perfgate.worker.neighbours.capture import apply_module
from perfgate.worker.neighbours.inputs import scalar_for, values_for
from perfgate.worker.neighbours.running import Runner, quietly
from perfgate.worker.neighbours.start import Start
from perfgate.worker.pace import background

_MOST_WRITTEN = 24  # elements
_EACH_END = 2048
_LAYOUTS = {
    "transposed": "{xp}.stack(list({x}.swapaxes(0, -1))).swapaxes(0, -1)",
    "every second": "{xp}.stack([{x}, -{x}], -1)[..., 0]",
    "padded": "{xp}.concatenate([{x}, -{x}], -1)[..., : {x}.shape[-1]]",
    "offset": "{xp}.concatenate([{x}.reshape(-1)[:1], {x}.reshape(-1)])[1:].reshape({x}.shape)",
    "reversed": "{x}[..., ::-1].copy()[..., ::-1]",
}
_UPSTREAM = {
    "dense": "torch.linspace(-1, 2, out.numel()).reshape(out.shape).to(out)",
    "strided": "torch.linspace(-1, 2, 2 * out.numel()).reshape(*out.shape[:-1], -1).to(out)[..., : out.shape[-1]]",
    "expanded": "out.new_ones(()).expand(out.shape)",
}


class _Unwritable(Exception):
    pass


class _Code(str):
    def __repr__(self) -> str:
        return str(self)


def draft_of(runner: Runner, neighbour: Neighbour, output: str) -> list[str]:
    """None if its function cannot be imported, or an argument cannot be written."""
    try:
        with quietly():
            return _Draft(runner.start, neighbour).lines(output, runner.returned) if runner.start.is_importable else []
    except _Unwritable:
        return []


def execute(lines: list[str]) -> list[float]:
    """Both ends of `found`."""
    space: dict[str, Any] = {}
    with quietly():
        seeds.seed_for_a_call()
        exec("\n".join(lines), space)
        background.finish_work()
        elements = space["found"].reshape(-1)
        ends = elements[:_EACH_END].tolist() + elements[-_EACH_END:].tolist()
        return [float(value) for value in ends]


class _Draft:
    def __init__(self, start: Start, neighbour: Neighbour) -> None:
        self._start, self._neighbour = start, neighbour
        self._names = [re.sub(r"\W+", "_", name.removeprefix("self.")).strip("_").lower() for name in start.names]
        self._imports = {start.name.removesuffix(".apply").rpartition(".")[0]}
        self._xp = "numpy"

    def lines(self, output: str, returned: dict[str, bool]) -> list[str]:
        start, neighbour = self._start, self._neighbour
        lines = [line for pair in enumerate(values_for(start, neighbour)) for line in self._array(*pair)]
        call, callee = start.call.mapped(self._argument), start.name
        if call.function is apply_module:
            lines += self._module(call.arguments["self"])
            rest = {name: value for name, value in call.arguments.items() if name != "self"}
            call, callee = Call(call.function, rest, call.positional[1:], call.defaults), "module"
        if neighbour.mode == "compile":
            callee = f"torch.compile({callee}, backend={autograd.COMPILER!r})"
        made = f"result = {callee}({_listed(call)})"
        contexts = {"no_grad": "torch.no_grad()", "autocast": f"torch.autocast({self._device!r}, torch.bfloat16)"}
        lines += [f"with {contexts[neighbour.mode]}:", f"    {made}"] if neighbour.mode in contexts else [made]
        if neighbour.gradient and not output.startswith("result") and any(returned.values()):
            outputs = ", ".join(name for name in returned if returned[name])
            lines += [
                f"outputs = [{outputs}]",
                f"torch.autograd.backward(outputs, [{_UPSTREAM[neighbour.gradient]} for out in outputs])",
            ]
        kind, _, number = output.partition(" ")
        found = (
            self._names[int(number) - 1] + ".grad" * (kind == "gradient") if kind in ("input", "gradient") else output
        )
        self._imports.add(self._xp)
        wrap = "torch.as_tensor" if self._xp == "torch" else "numpy.asarray"
        return [
            f"import {', '.join(sorted(self._imports))}",
            *lines,
            f"found = {wrap}({found or next(iter(returned), 'result')})",
        ]

    @property
    def _device(self) -> str:
        return "cuda" if any(not one.is_list and arrays.on_device(one.values) for one in self._start.arrays) else "cpu"

    def _is_tracked(self, place: int) -> bool:
        return self._start.is_tracked(place, self._neighbour)

    def _array(self, place: int, own: Any) -> list[str]:
        name, stored, neighbour = self._names[place], self._start.arrays[place], self._neighbour
        if stored.is_list:
            if len(own) > _MOST_WRITTEN:
                raise _Unwritable
            return [f"{name} = {own!r}"]
        library = arrays.library(stored.original).name
        xp, dtype = "torch" if library == "torch" else "numpy", arrays.dtype_name(own)
        self._xp = "torch" if xp == "torch" else self._xp
        device = ", device='cuda'" if xp == "torch" and arrays.on_device(own) else ""
        if 0 < arrays.size(own) <= _MOST_WRITTEN and not arrays.is_complex(own):
            made = f"{xp}.asarray({_written(own.tolist())}, dtype={xp}.{dtype}{device})"
        else:
            made = f"{xp}.asarray({_drawn(own, xp, device, place)}, dtype={xp}.{dtype})"
        if library not in ("torch", "numpy"):
            self._imports |= {"numpy", "jax.numpy" if library == "jax" else library}
            made = f"{'jax.numpy' if library == 'jax' else library}.asarray({made})"
        lines = [f"{name} = {made}"]
        if neighbour.layout and neighbour.only in (None, place):
            lines.append(f"{name} = {_LAYOUTS[neighbour.layout].format(xp=xp, x=name)}")
        return [*lines, f"{name}.requires_grad_()"] if self._is_tracked(place) and arrays.epsilon(own) else lines

    def _argument(self, path: str, value: Any) -> Any:
        if isinstance(value, Stored):
            return _Code(self._names[next(at for at, one in enumerate(self._start.arrays) if one is value)])
        given = scalar_for(self._start, self._neighbour, path, value)
        if (isinstance(given, enum.Enum) and given is not value) or (
            isinstance(given, enum.Enum) and not self._start.is_default(given)
        ):
            self._imports.add(type(given).__module__)
            return _Code(f"{type(given).__module__}.{type(given).__qualname__}.{given.name}")
        if not (self._start.is_default(given) or repr(given).startswith("torch.") or _is_literal(given)):
            raise _Unwritable
        return given

    def _module(self, recipe: Any) -> list[str]:
        if not isinstance(recipe, Recipe):
            raise _Unwritable
        lines = [f"module = {self._start.name}({_listed(recipe.construction)}).to({self._device!r})"]
        for path, name in recipe.weights.items():
            if self._is_tracked(self._names.index(name)):
                lines.append(f"module.{path} = {name} = torch.nn.Parameter({name})")
            else:
                lines.append(f"module.{path}.requires_grad_(False).data = {name}")
        return lines


def _listed(call: Call) -> str:
    args, kwargs = call.split()
    return ", ".join([*map(repr, args), *(f"{name}={value!r}" for name, value in kwargs.items())])


def _is_literal(value: Any) -> bool:
    try:
        return len(repr(value)) < 200 and bool(ast.literal_eval(repr(value)) == value)
    except (ValueError, SyntaxError):
        return False


def _written(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_written, value))}]"
    if isinstance(value, float):
        return f"{value:.4g}" if math.isfinite(value) else f"float('{value}')"
    return repr(value)


def _drawn(own: Any, xp: str, device: str, seed: int) -> str:
    """Values that look random and span the same range."""
    elements = arrays.real_parts(own)
    finite = list(filter(math.isfinite, elements[:: len(elements) // _EACH_END + 1].tolist()))
    low, high = min(finite, default=0), max(finite, default=1)
    count = f"{xp}.arange({arrays.size(own)}{device})"
    if arrays.epsilon(own):
        spread = f"{count} * {7919 + 2 * seed} % 1009 / 1009 * {high - low:.3g} + {low:.3g}".replace("+ -", "- ")
    else:
        spread = f"{count} * {7919 + 2 * seed} % {int(high - low) + 1} + {int(low)}"
    return f"({spread}).reshape({tuple(own.shape)})"
