"""A captured call, from which neighbours are derived."""

from __future__ import annotations

import contextlib
import functools
import os
import pickle
import re
import zlib
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from perfgate.wire import rounding
from perfgate.wire.neighbours import LIST, ArrayForm, CallForm, Neighbour
from perfgate.worker.backends import arrays
from perfgate.worker.backends.library import Backing
from perfgate.worker.calls.state import has_room
from perfgate.worker.checks.outlines import sketch_of
from perfgate.worker.neighbours import modules, options, traits
from perfgate.worker.neighbours.call import Stored, is_series, own_copy
from perfgate.worker.neighbours.capture import Entry

_OF_COMPILERS = re.compile(rb"torch\.(compile|library)|autograd\.Function")
_ROOM = 2  # times its arrays


class Start:
    def __init__(self, entry: Entry) -> None:
        """Make it before the call runs. It copies the arguments."""
        self.name, self.is_importable = entry.name, entry.is_importable
        self.arrays: list[Stored] = []
        self.names: list[str] = []  # of the arrays
        self.traits = functools.cache(lambda place: traits.traits_of(self.arrays[place].values))
        recipes = {name: modules.recipe_of(one) for name, one in entry.call.arguments.items() if modules.is_module(one)}
        self._recipes = [recipe for recipe in recipes.values() if recipe]
        self._calls = [entry.call, *(recipe.construction for recipe in self._recipes)]
        arguments = {name: recipes.get(name) or one for name, one in entry.call.arguments.items()}
        self.call = replace(entry.call, arguments=arguments).mapped(self._stored)

    def is_default(self, value: Any) -> bool:
        return any(value is default for call in self._calls for default in call.defaults.values())

    def is_tracked(self, place: int, neighbour: Neighbour) -> bool:
        return self.arrays[place].is_tracked if neighbour.tracked is None else place in neighbour.tracked

    @property
    def epsilon(self) -> float:
        """Of its least precise input. The benchmark vouches for no more."""
        own = (one.values for one in self.arrays if not one.is_list and one.values.itemsize > 1)
        return max([rounding.FLOAT64, *map(arrays.epsilon, own)])

    def form(self, files: Collection[str]) -> CallForm:
        """`files` hold the code that it has run."""
        annotations = {name: text for call in self._calls for name, text in call.annotations.items()}
        defaults = {name: value for call in self._calls for name, value in call.defaults.items()}
        sizes = {size for one in self.arrays for size in one.shape if size > 1}
        found = [
            options.option_of(
                path,
                value,
                defaults.get(options.last_name(path), value),
                annotations.get(options.last_name(path), ""),
                files,
            )
            for path, value in self.call.leaves.items()
            if options.is_scalar(value) and not (type(value) is int and value in sizes and value >= 8)
        ]
        if not self.arrays:  # a flag or a word of such a call may well choose what it does to the world
            found = [replace(one, others=one.others if type(one.value) in (int, float) else []) for one in found]
        return CallForm(
            self.name,
            [_form_of(name, stored) for name, stored in zip(self.names, self.arrays, strict=True)],
            found,
            _digest_of(
                [one for one in self.call.leaves.values() if not (isinstance(one, Stored) or self.is_default(one))]
            ),
            on_gpu=any(arrays.on_device(one.original) for one in self.arrays if not one.is_list),
            may_compile=any(_OF_COMPILERS.search(Path(file).read_bytes()) for file in files if file.endswith(".py")),
        )

    def _stored(self, path: str, value: Any) -> Any:
        if not (arrays.is_plain(value) or is_series(value)):
            return value if self.is_default(value) else own_copy(value)
        if known := next((one for one in self.arrays if one.original is value), None):
            return known
        in_a_module = any(value is weight for recipe in self._recipes for weight in recipe.weights.values())
        stored = Stored(
            list(value) if is_series(value) else arrays.copy(value),
            value,
            is_tracked=getattr(value, "requires_grad", False),
            is_weight=in_a_module or modules.is_parameter(value),
        )
        self.arrays.append(stored)
        self.names.append(path)
        return stored


def can_start_from(entry: Entry) -> bool:
    """Not if it names a file, whose use with other arguments might do harm; or if there is nothing to vary."""
    leaves = list(entry.call.leaves.values())
    held = list(filter(arrays.is_plain, leaves))
    if any(map(_is_a_place, leaves)) or any(arrays.backing(one) is Backing.SHARED for one in held):
        return False
    if held or any(map(is_series, leaves)):
        return has_room(held, _ROOM)
    return bool(leaves) and all(map(options.is_scalar, leaves))


def _is_a_place(value: Any) -> bool:
    if isinstance(value, str):
        with contextlib.suppress(ValueError):
            return os.sep in value or os.path.lexists(value) or bool(re.fullmatch(r"[\w-]+\.[a-z]\w{1,6}", value))
    return isinstance(value, os.PathLike) or hasattr(type(value), "fileno")


def _digest_of(arguments: list[Any]) -> str:
    try:
        return f"{zlib.crc32(b''.join(map(pickle.dumps, arguments))):x}"
    except Exception:  # arbitrary objects refuse pickling in arbitrary ways
        return ""


def _form_of(name: str, stored: Stored) -> ArrayForm:
    if stored.is_list:
        library, text = LIST, repr(stored.values)
    else:
        library, text = arrays.library(stored.original).name, sketch_of("", stored.values, 0.0, whole=False).sample
    digest = f"{zlib.crc32(text.encode(errors='replace')):x}"
    return ArrayForm(name, library, stored.dtype, stored.shape, digest, stored.is_weight, stored.is_tracked)
