"""How the gate and a process speak of the breakpoints that `worker/tracing/traps.c` sets."""

from __future__ import annotations

from typing import NamedTuple

AGENT_VARIABLE = "PERFGATE_TRAPS"  # holds the path of that file, compiled
LOG_VARIABLE = "PERFGATE_TRAP_LOG"
# In a trace these stand for a file. A test has the first if it ran with the traps set, and the second if it hit one.
WATCHED, ENTERED = "<traps>", "<edited machine code>"


class Logged(NamedTuple):
    found: set[str]  # libraries, each as `code/…` or `site/…`
    was_hit: bool


def parse_log(text: str) -> Logged:
    lines = [line.partition(" /") for line in text.splitlines()]
    return Logged({name for what, _, name in lines if what == "found"}, any(what == "hit" for what, _, _ in lines))
