"""A digest of a case's long texts and lists. A suite that generates its data may have given each side other data."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable

from perfgate.worker.calls import reach
from perfgate.worker.checks import outlines

_LONG = 1000  # characters; shorter values that differ are paths and ports, more often than data


def digest_of(fn: object, fixtures: Iterable[object], without_tree: Callable[[str], str]) -> str:
    plain = (value for value in [*reach.values_of(fn), *fixtures] if type(value) in (str, bytes, list, tuple, dict))
    texts = {without_tree(text) for text in map(outlines.text_of, plain) if len(text) > _LONG}
    return hashlib.sha256("".join(sorted(texts)).encode(errors="replace")).hexdigest()[:12] if texts else ""
