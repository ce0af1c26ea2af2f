"""Why a case changed, in words, from what was found in its machine code."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence

from perfgate.model import words
from perfgate.model.result import Native, NativeFunction
from perfgate.report import units

_SHOWN = 3
_LEAST_PART = 0.2  # of the change, for something to count as a cause
_ERRORS = 3  # standard ones, by which a gain must exceed the sampling's noise
# Of a call's time: how far a share varies from process to process. The interpreter's functions vary most.
_UNSTEADY_OWN, _UNSTEADY_OTHER = 0.02, 0.05


class NativeCauses:
    def __init__(self, native: Native, before: float, after: float) -> None:
        """`before` and `after` are the case's seconds."""
        self._native, self._before, self._after = native, before, after
        self._slower = after > before
        if native.of_program:  # whose cases run as often as it likes, so that only shares compare
            self._before = self._after = 1.0
        by_time = [function for function in native.functions if self._gained_time(function)]
        by_time.sort(key=lambda function: -abs(self._gain(function)))
        self._timed = bool(by_time)
        self._functions = (by_time or self._gained_instructions())[:_SHOWN]

    @property
    def are_the_cause(self) -> bool:
        """Or else the Python code is: the interpreter's own functions gain from that too."""
        if self._native.same_python or self._native.of_program:
            return bool(self._functions or self._native.code)
        own = [function for function in self._functions if function.is_own]
        return self._native.code != "same" and sum(map(self._part, own)) > 0.5

    @property
    def subjects(self) -> list[str]:
        """The functions that the first of its lines are about."""
        return list(map(_label, self._functions))

    def lines(self) -> Iterator[str]:
        yield from map(self._describe, self._functions)
        yield from filter(None, [self.other_changes(self._functions), self._executed()])
        yield from filter(None, [self._unchanged(), self._native.obstacle])

    def other_changes(self, but: Sequence[NativeFunction] = ()) -> str:
        names = [name for name in self._native.changed if name not in {function.name for function in but}]
        return f"machine code changed in {words.listed(list(map(_quoted, names)), _SHOWN)}" if names else ""

    def _gain(self, function: NativeFunction) -> float:
        return function.share_after * self._after - function.share_before * self._before

    def _part(self, function: NativeFunction) -> float:
        """Of the change."""
        if self._timed:
            return self._gain(function) / ((self._after - self._before) or math.inf)
        native = self._native
        total = (native.executed_after or 0) - (native.executed_before or 0)
        return ((function.executed_after or 0) - (function.executed_before or 0)) / total if total else 0.0

    def _gained_time(self, function: NativeFunction) -> bool:
        native, change, gain = self._native, self._after - self._before, self._gain(function)
        sides = [
            (self._before, function.share_before, native.samples_before),
            (self._after, function.share_after, native.samples_after),
        ]
        noise = _ERRORS * math.hypot(*(time * math.sqrt(p * abs(1 - p) / max(n, 1)) for time, p, n in sides))
        if function.code != "changed":
            noise += (_UNSTEADY_OWN if function.is_own else _UNSTEADY_OTHER) * self._before
        return (gain if self._slower else -gain) > max(noise, _LEAST_PART * abs(change))

    def _gained_instructions(self) -> list[NativeFunction]:
        if not self._count_explains():
            return []
        return sorted((f for f in self._native.functions if self._part(f) >= _LEAST_PART), key=self._part, reverse=True)

    def _count_explains(self) -> bool:
        before, after = self._native.executed_before, self._native.executed_after
        if not (before and after and self._before and self._after != self._before):
            return False
        return (after / before - 1) / (self._after / self._before - 1) >= _LEAST_PART

    def _describe(self, function: NativeFunction) -> str:
        parts = []
        if self._native.of_program:
            parts.append(f"{function.share_before:.0%} → {function.share_after:.0%} of its program's time")
        elif self._timed:
            seconds = function.share_before * self._before, function.share_after * self._after
            parts.append(" → ".join(units.seconds(side) if side else "none" for side in seconds))
        if _count(function.executed_before) != _count(function.executed_after):
            parts.append(f"executes {_count(function.executed_before)} → {_count(function.executed_after)}")
        if code := _code(function):
            parts.append(code)
        if function.shift and self._native.code == "same":
            parts.append(f"{abs(function.shift):,} bytes {'later' if function.shift > 0 else 'earlier'} in its library")
        return f"{_label(function)} {', '.join(parts)}"

    def _executed(self) -> str:
        native = self._native
        if not (native.executed_before and native.executed_after):
            return ""
        counts = f"{_count(native.executed_before)} → {_count(native.executed_after)} instructions a call"
        if not self._count_explains():
            return f"{counts}, which does not explain it"
        return f"executes {'more' if native.executed_after > native.executed_before else 'fewer'}: {counts}"

    def _unchanged(self) -> str:
        native = self._native
        if native.code != "same":
            return ""
        shown, more = list(map(_quoted, native.changed_elsewhere[:_SHOWN])), native.count_elsewhere - _SHOWN
        edited = ", ".join(shown) + (f" and {more:,} more" if more > 0 else "")
        found = f"no function that {'its program' if native.of_program else 'it'} was seen to run has changed"
        return found + (edited and f", only {edited}")


def _count(instructions: float | None) -> str:
    return f"{instructions or 0:,.0f}"


def _quoted(name: str) -> str:
    """Without a C++ function's parameters."""
    short = re.sub(r"(?<=.)\(.*", "", name.replace("(anonymous namespace)::", "")).replace("`", "'")
    return f"`{short[:120]}`"


def _label(function: NativeFunction) -> str:
    if not function.library:
        return function.name or "code made at run time"
    if not function.name:
        return _quoted(function.library)
    return _quoted(function.name) + ("" if function.is_own else f" in {_quoted(function.library)}")


def _code(function: NativeFunction) -> str:
    if function.code == "same":
        return "with the same machine code"
    if function.code is None:
        return ""
    before, after = function.size_before, function.size_after
    if before == after:
        return "its machine code or constants changed"
    if not (before and after):
        return "is new" if after else "is gone"
    return f"its machine code {'grew' if after > before else 'shrank'} from {before:,} to {after:,} instructions"
