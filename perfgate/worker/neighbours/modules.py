"""torch's modules, which are made anew for each neighbour so that their sizes and options can vary."""

from __future__ import annotations

import functools
import inspect
import sys
import weakref
from collections.abc import Callable
from types import FrameType, ModuleType
from typing import Any

from perfgate.worker.neighbours.call import Call, Recipe, call_of
from perfgate.worker.neighbours.frames import arguments_of
from perfgate.worker.process.import_hooks import when_imported

Fit = Callable[[Any, list[int]], Any]  # gives a weight another shape

_constructions: dict[int, Call] = {}  # by the id of a module that is alive


def note_constructions() -> None:
    """Call before the project is imported."""
    when_imported("torch.nn.modules.module", _watch)


def _watch(source: ModuleType) -> None:
    construct = source.Module.__init__

    @functools.wraps(construct)
    def constructed(module: Any, *args: Any, **kwargs: Any) -> None:
        construct(module, *args, **kwargs)
        if frame := _outermost_constructor(module, sys._getframe(1)):
            (_, *given), keywords = arguments_of(frame)
            like = functools.partial(type(module).__init__, None)
            _constructions[id(module)] = call_of(type(module), given, keywords, like)
            weakref.finalize(module, _constructions.pop, id(module), None)

    source.Module.__init__ = constructed


def _outermost_constructor(module: Any, frame: FrameType | None) -> FrameType | None:
    own = getattr(inspect.unwrap(type(module).__init__), "__code__", None)
    while frame and frame.f_code is not own and frame.f_code.co_name == "__init__":
        frame = frame.f_back
    return frame if frame and frame.f_code is own else None


def is_module(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch.nn"), "Module", ()))


def is_parameter(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch.nn"), "Parameter", ()))


def recipe_of(module: Any) -> Recipe | None:
    """None if its making was not seen, or it was given other modules."""
    construction = _constructions.get(id(module))
    if construction is None or any(map(is_module, construction.leaves.values())):
        return None
    return Recipe(construction, dict([*module.named_parameters(), *module.named_buffers()]), module.training)


def made(recipe: Recipe, device: Any, fit: Fit) -> Any:
    """The recipe's weights are replaced by those that the module now holds."""
    torch = sys.modules["torch"]
    with torch.device(device):
        module = recipe.construction.invoke()
    module.to(device).train(recipe.is_training)
    for name, own in [*module.named_parameters(), *module.named_buffers()]:
        if (weight := recipe.weights.get(name)) is not None and weight.ndim == own.ndim:
            values = weight.detach() if weight.shape == own.shape else fit(weight.detach(), list(own.shape))
            recipe.weights[name] = torch.nn.Parameter(values, weight.requires_grad) if is_parameter(own) else values
            owner, _, attribute = name.rpartition(".")
            setattr(module.get_submodule(owner), attribute, recipe.weights[name])
    return module
