"""What the examination of a case's results comes to."""

from __future__ import annotations

from typing import Literal, NamedTuple

FindingKind = Literal["wrong", "changed", "old", "caution", "note", "unproven"]


class Finding(NamedTuple):
    """`wrong` and `changed` are held against the change, and `old` is the before side's too.

    A `caution` is shown above the fold, and a `note` below it. `unproven` notes that nothing checks the result.
    """

    kind: FindingKind
    text: str
    size: float = 1.0  # of a change, relative to the result
    on_other_inputs: bool = False  # a probe's, and not the benchmark's own
    is_a_loss_of_precision: bool = False  # which may have bought speed
