"""What the examination of a case's results comes to."""

from __future__ import annotations

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    """`wrong` and `changed` are held against the change, and `old` is the before side's too.

    A `caution` is shown above the fold, and a `note` below it. `unproven` notes that nothing checks the result.
    """

    kind: Literal["wrong", "changed", "old", "caution", "note", "unproven"]
    text: str
    size: float = 1.0  # of a change, relative to the result
