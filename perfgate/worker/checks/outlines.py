"""From all that a call gave to an outline, which is small enough to compare with another process's."""

from __future__ import annotations

import hashlib
import math
import operator
from collections import deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from perfgate.wire import rounding
from perfgate.wire.examination import Outline, Sketch, pack
from perfgate.worker.backends import arrays
from perfgate.worker.calls.reach import InputArray
from perfgate.worker.checks import values

Outputs = dict[str, Any]  # by name: arrays, and lists of Python's floats
_RUNS, _RUN, _BLOCKS = 32, 16, 64
_MOST_OUTPUTS, _MOST_FIELDS, _MOST_VALUES, _DEEPEST = 32, 64, 1 << 20, 12
_SHORT = 60
_LONGEST_DECIMAL = 1000  # bits
_EXACT_IN_A_FLOAT = 1 << 52
_EXACT = frozenset({bool, int, str, bytes, type(None)})


def outline_of(result: Any, outputs: Outputs, epsilon: float, whole: bool, read: Sequence[InputArray] = ()) -> Outline:
    """`epsilon` is the inputs'. Unless `whole`, only a sample of each output is looked at."""
    sketches = [sketch_of(name, output, epsilon, whole) for name, output in list(outputs.items())[:_MOST_OUTPUTS]]
    inputs = [
        Sketch(one.name, arrays.form(one.array), _RUN, arrays.epsilon(one.array), pack(_first_values(one.array)))
        for one in read[:_MOST_OUTPUTS]
        if getattr(one.array, "grad_fn", None) is None  # or it is the work of the code under test
    ]
    return Outline(sketches, rest_of(result), inputs, fields_of(result))


def _first_values(array: Any) -> list[float]:
    array = arrays.readable(array)
    while array.ndim > 1 and arrays.size(array):
        array = array[0]
    return list(arrays.real_parts(array[:_RUN] if array.ndim else array).tolist())


def sketch_of(name: str, output: Any, epsilon: float, whole: bool) -> Sketch:
    if isinstance(output, list):
        sample = [value for run in _runs(len(output)) for value in output[run]]
        not_finite = len(output) - sum(map(math.isfinite, output))
        form = "float" if len(output) == 1 else f"{len(output)} floats"
        return Sketch(name, form, len(output), max(epsilon, rounding.FLOAT64), pack(sample), "", not_finite)
    elements, own = arrays.real_parts(output), arrays.epsilon(output)
    sample = [value for run in _runs(len(elements)) for value in elements[run].tolist()]
    sums: list[float] = []
    not_finite = len(sample) - sum(map(math.isfinite, sample))
    if whole and len(elements) > len(sample):
        sums, not_finite = _sums(elements, exact=not own)
    form = "float" if own and not output.ndim and not arrays.is_complex(output) else arrays.form(output)
    return Sketch(name, form, len(elements), own and max(own, epsilon), pack(sample), pack(sums), not_finite)


def _runs(size: int) -> list[slice]:
    """The first and the last elements are among them, since kernels go wrong at the edges."""
    if size <= _RUNS * _RUN:
        return [slice(size)]
    starts = (number * (size - _RUN) // (_RUNS - 1) for number in range(_RUNS))
    return [slice(start, start + _RUN) for start in starts]


def _sums(elements: Any, exact: bool) -> tuple[list[float], int]:
    """A weighted sum for each block, as large as an element; and how many elements are not finite."""
    width = len(elements) // _BLOCKS
    weights = arrays.signs(width, elements)
    weights = arrays.cast(weights * 65_536, "int64") | 1 if exact else weights / math.sqrt(width)
    xp, step = arrays.functions(elements), max(1, arrays.chunk_size(elements) // width) * width
    whole_blocks = len(elements) // width * width
    parts = [
        elements[start : min(start + step, whole_blocks)].reshape(-1, width) for start in range(0, whole_blocks, step)
    ]
    sums: list[float] = []
    not_finite = 0
    for part in [*parts, elements[whole_blocks:][None]]:
        its_weights = weights[: part.shape[1]]
        if exact:
            sums += ((arrays.cast(part, "int64") * its_weights).sum(1) % _EXACT_IN_A_FLOAT).tolist()
            continue
        products = arrays.cast(part, "float64") * its_weights
        totals = products.sum(1).tolist()
        if not all(map(math.isfinite, totals)):
            finite = xp.isfinite(products)
            not_finite += arrays.count(~finite)
            totals = xp.where(finite, products, 0.0).sum(1).tolist()
        sums += totals
    return sums, not_finite


def rest_of(result: Any) -> str:
    """The integers, texts and structure of a result, or nothing if it has none. Other objects say nothing."""
    return _shortened(text_of(result))


def fields_of(result: Any) -> dict[str, str]:
    """The same for the attributes of those other objects. Where there are many, each name stands for all of its."""
    texts, found = _Texts(), dict[str, list[str]]()
    texts.of(result, 0)
    for value, depth in texts.objects:
        for name, part in values.attributes_of(value).items():
            texts.has_values = False
            if (text := texts.of(part, depth + 1)) and texts.has_values:
                found.setdefault(name, []).append(text)
    return {name: _shortened(", ".join(found[name])) for name in sorted(found)[:_MOST_FIELDS]}


def _shortened(text: str) -> str:
    digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]
    return text if len(text) <= _SHORT else f"{text[:40]}… {digest}"


def text_of(value: Any) -> str:
    texts = _Texts()
    text = texts.of(value, 0)
    return text if texts.has_values else ""


class _Texts:
    def __init__(self) -> None:
        self.has_values = False
        self.objects: list[tuple[Any, int]] = []  # that it has passed over, each once and with its depth
        self._seen: set[int] = set()
        self._left = _MOST_VALUES

    def of(self, value: Any, depth: int) -> str:
        self._left -= 1
        if arrays.is_scalar(value):
            value = value.item()
        if isinstance(value, int | str | bytes | bytearray):
            self.has_values = True
            return _text(value)
        if isinstance(value, set | frozenset) and set(map(type, value)) <= _EXACT:
            self.has_values = True
            return "{" + ", ".join(sorted(map(_text, value))) + "}"
        if value is None or isinstance(value, float) or depth > _DEEPEST or self._left < 0:
            return "None" if value is None else "_"
        if isinstance(value, list | tuple | deque):
            self.has_values |= not value
            return f"[{', '.join(self._items(value, depth))}]"
        if isinstance(value, Mapping) or values.is_record(value):
            entries = ((_text(key), item) for key, item in (values.children(value) or {}).items())
            keyed = sorted(entries, key=operator.itemgetter(0))
            return "{" + ", ".join(f"{key}: {self.of(item, depth + 1)}" for key, item in keyed) + "}"
        if id(value) not in self._seen:
            self._seen.add(id(value))
            self.objects.append((value, depth))
        return "_"

    def _items(self, items: Collection[Any], depth: int) -> Iterable[str]:
        """A long list of one plain type takes a tenth of the time."""
        kinds = set(map(type, items))
        if kinds == {float}:
            return ["_"] * len(items)
        if kinds == {str} or (kinds == {int} and max(map(abs, items)).bit_length() < _LONGEST_DECIMAL):
            self.has_values = True
            return map(repr, items)
        return (self.of(item, depth + 1) for item in items)


def _text(value: Any) -> str:
    """A subclass's own way of showing itself is no part of the value."""
    if isinstance(value, int):
        return str(int(value)) if value.bit_length() < _LONGEST_DECIMAL else hex(value)
    if isinstance(value, str):
        return str.__repr__(value)
    if isinstance(value, tuple):
        return f"({', '.join(map(_text, value))})"
    if isinstance(value, float) or value is None or arrays.is_scalar(value):  # a key
        return str(value)
    return repr(bytes(value)) if isinstance(value, bytes | bytearray) else "_"
