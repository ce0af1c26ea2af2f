"""What a report calls a case, and the operator and shape that its id tells of."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import PurePosixPath

_DTYPE = re.compile(r"(?<![a-z0-9])(b?float\d+\w*|u?int\d+|complex\d+|bool|bf16|fp\d+)(?![a-z0-9])")
_END_OF_PARAMETERS = re.compile(r"\](::|$)")
_IN_SCRIPT = re.compile(r"main(?:\[(.*?)\])?(?:::([^\[]*)(?:\[(.*)\])?(#\d+)?)?")
# Between a shape's words. A minus sign or an exponent's belongs to its number, and `hidden_size=8` is one word.
_BETWEEN_WORDS = re.compile(r"([,\s]+|_(?!\w*=)|(?<=[^-=,\s_])(?<!\de)-)")
_GOES_WITHOUT_SAYING = re.compile(r"^(main(\[.*?\])?::|(test|bench)_(?=\w))")


def short_name(case: str) -> str:
    """The end of its id, letter for letter, so that -k finds it."""
    _, separator, rest = case.partition(".py::")
    if not separator or rest == "main":
        return case
    return _GOES_WITHOUT_SAYING.sub("", rest)


def what_differs(shapes: Sequence[str]) -> list[str]:
    """Each without the words that all have in the same place, counted from either end."""
    split = [_BETWEEN_WORDS.split(f" {shape}")[1:] for shape in shapes]  # a separator, its word, and so on
    words = [pieces[1::2] for pieces in split]
    from_start = {n for n, column in enumerate(zip(*words, strict=False)) if len(set(column)) == 1}
    from_end = {n for n, column in enumerate(zip(*map(reversed, words), strict=False)) if len(set(column)) == 1}
    labels = []
    for shape, pieces, own in zip(shapes, split, words, strict=True):
        kept = (n for n in range(len(own)) if n not in from_start and len(own) - 1 - n not in from_end)
        labels.append("".join([piece for n in kept for piece in pieces[2 * n : 2 * n + 2]][1:]) or shape)
    return labels if len(set(labels)) == len(set(shapes)) else list(shapes)


def dtype_in(shape: str) -> str:
    match = _DTYPE.search(shape)
    return match[0] if match else ""


def operator_and_shape(case: str) -> tuple[str, str]:
    """The operator (the test's name), and what tells its cases apart."""
    module, separator, rest = case.partition("::")
    if not separator:  # another tool's name, such as BM_copy/64 or add[float16 64]
        operator, variant = [*re.split(r"[\[/]", module, maxsplit=1), ""][:2]
        return (operator, variant.removesuffix("]")) if operator and not module.endswith(".py") else (module, "")
    if not module.endswith(".py"):
        return module, rest
    if script := _IN_SCRIPT.fullmatch(rest):
        arguments, operator, values, count = script.groups("")
        return operator or PurePosixPath(module).stem, f"{values}{count} {arguments}".strip()
    path, _, parameters = rest.partition("[")
    operator, names = _split_path(path)
    return operator, f"{names} {_END_OF_PARAMETERS.sub(' ', parameters, count=1)}".strip()


@lru_cache(1024)
def _split_path(path: str) -> tuple[str, str]:
    parts = path.split("::")
    test = next((index for index, part in enumerate(parts) if part.startswith(("test", "bench"))), 0)
    return ".".join([*parts[:test], re.sub(r"^(test|bench)_(?=.)", "", parts[test])]), " ".join(parts[test + 1 :])
