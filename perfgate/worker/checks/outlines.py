"""From all that a call gave to an outline, which is small enough to compare with another process's."""

from __future__ import annotations

import hashlib
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from perfgate.wire import rounding
from perfgate.wire.examination import Outline, Sketch, pack
from perfgate.worker.backends import arrays
from perfgate.worker.calls.reach import InputArray
from perfgate.worker.checks import values

Outputs = dict[str, Any]  # by name: arrays, and lists of Python's floats
_RUNS, _RUN, _BLOCKS = 32, 16, 64
_MOST_OUTPUTS, _MOST_VALUES, _DEEPEST = 32, 2000, 12
_SHORT = 60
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
    return Outline(sketches, rest_of(result), inputs)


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
    text = text_of(result)
    digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]
    return text if len(text) <= _SHORT else f"{text[:40]}… {digest}"


def text_of(value: Any) -> str:
    texts = _Texts()
    text = texts.of(value, 0)
    return text if texts.has_values else ""


class _Texts:
    def __init__(self) -> None:
        self.has_values = False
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
        if value is None or depth > _DEEPEST or self._left < 0:
            return "None" if value is None else "_"
        if isinstance(value, list | tuple):
            items = [self.of(item, depth + 1) for item in _ends(value, self._left)]
            self.has_values |= not value
            return f"[{', '.join(items)}{f' of {len(value)}' if len(items) < len(value) else ''}]"
        if isinstance(value, Mapping) or values.is_record(value):
            entries = itertools.islice((values.children(value) or {}).items(), _MOST_VALUES)
            keyed = sorted(((_text(key), item) for key, item in entries), key=lambda entry: entry[0])
            return "{" + ", ".join(f"{key}: {self.of(item, depth + 1)}" for key, item in keyed) + "}"
        return "_"


def _ends(items: Sequence[Any], most: int) -> Sequence[Any]:
    half = max(1, most // 2)
    return items if len(items) <= 2 * half else [*items[:half], *items[-half:]]


def _text(value: Any) -> str:
    """A subclass's own way of showing itself is no part of the value."""
    if isinstance(value, int):
        return str(int(value)) if value.bit_length() < 1000 else hex(value)
    if isinstance(value, str):
        return str.__repr__(value)
    return repr(bytes(value)) if isinstance(value, bytes | bytearray) else "_"
