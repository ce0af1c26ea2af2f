"""An object's text without its address, which differs from process to process."""

from __future__ import annotations

import re

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")  # NumPy's generators write theirs in capitals


def repr_without_addresses(value: object) -> str:
    return _ADDRESS.sub("", repr(value))
