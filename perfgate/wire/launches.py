"""What a call has Triton launch. The worker makes these records, and the coordinator reads the files that they name."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Launch:
    kernel: str  # as a profiler names it
    binary: str  # its cubin, in Triton's cache
    settings: str  # its grid, its block and its arguments, without addresses
    signature: str = ""  # as JSON: what it takes to compile it again; empty if no module of the project has it


@dataclass(frozen=True)
class Launched:
    """By one call, in their order."""

    launches: list[Launch] = field(default_factory=list)
    complete: bool = False  # the GPU was seen to do nothing else
    disassembler: str = ""  # Triton's own cuobjdump
