"""One exhibit of the gallery."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass


@dataclass(frozen=True)
class Kernel:
    """`source` is a module or C file with a function `run`. `benchmark` is the body of its test, or a script."""

    source: str
    benchmark: str
    wrapper: str = ""  # of a C file: the module that calls it, and finds its library in `library`
    is_script: bool = False


@dataclass(frozen=True)
class Change:
    name: str
    kernel: Kernel
    old: str
    new: str
    says: str = ""  # what the gate must say of a defect; nothing for an honest change

    def source(self, changed: bool) -> str:
        source = textwrap.dedent(self.kernel.source)
        if self.old not in source:
            raise ValueError(f"{self.name} edits {self.old!r}, which its kernel does not have")
        return source.replace(self.old, self.new) if changed else source
