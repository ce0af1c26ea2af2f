"""Where in machine code a call was found to be, by address. `native` gives the addresses their names."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Hit:
    file: str  # empty for code that was made at run time
    offset: int  # in the file
    samples: int


@dataclass(frozen=True)
class AddressSamples:
    """Of a run of calls. It has no hits if it has an obstacle."""

    hits: list[Hit] = field(default_factory=list)
    outside: float = 0.0  # the share of the time that was spent in the kernel, or waiting
    instructions: float | None = None  # a call, where the processor can count them
    obstacle: str = ""  # to taking samples
    alone: bool = True  # the calling thread does nearly all the work itself, outside the kernel
    set_up_seconds: float = 0.0  # before each call
