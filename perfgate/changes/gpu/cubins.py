"""A GPU kernel's machine code: whether it has changed, and how."""

from __future__ import annotations

import difflib
import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from perfgate.changes.cpu.library import Library, Unreadable, output_of
from perfgate.model.result import KernelChange, KernelCode

_OF_THE_KERNEL = re.compile(r"\.(text|nv\.constant\d+|nv\.global\.init)")
_RESOURCES = re.compile(r"Function (\S+):\n +REG:(\d+) STACK:(\d+) SHARED:(\d+)")
_ARCHITECTURE = re.compile(r"^arch = sm_(\d+)(\w?)$", re.MULTILINE)
_INSTRUCTION = re.compile(r"^ +/\*[0-9a-f]+\*/ +(.*?) *;", re.MULTILINE)
_REGISTER = re.compile(r"\b(U?[RP])\d+(\.reuse)?")
_JUMP = re.compile(r"((?:BRA|BSSY|CALL|RET|WARPSYNC|LEPC)\b.*?) *0x[0-9a-f]+$")
_WIDTH = re.compile(r"\.[US]?(8|16|64|128|256)\b")
_MOVES_MEMORY = ("LDG", "STG", "LDS", "STS", "LDL", "STL", "LDGSTS", "LD", "ST")
_LARGEST_LISTED = 32 << 20  # bytes of a library's GPU code, all of which cuobjdump must unpack
_MOST_DIFF_LINES = 80
_MOST_COMPARED = 5000  # instructions; difflib's time grows with their square


class Disassembled(NamedTuple):
    code: KernelCode
    lines: list[str]  # with no addresses and no numbers of registers


def digest_of(cubin: str) -> str:
    """Of its instructions and constants, without its name and its lines. Raises Unreadable."""
    library = Library(cubin)
    parts = [section.data() for section in library.all_sections if _OF_THE_KERNEL.match(section.name)]
    if not parts:
        raise Unreadable(f"{library.name} has no machine code")
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def are_the_same(one: str, other: str) -> bool:
    try:
        return one == other or digest_of(one) == digest_of(other)
    except Unreadable:
        return False


def disassemble(tool: str, file: str, *options: str) -> Disassembled:
    """A cubin's kernel, or the one that cuobjdump's options pick from a library. Raises Unreadable."""
    listing = output_of([tool, "--dump-sass", "--dump-resource-usage", *options], file)
    lines = [_JUMP.sub(r"\1", _REGISTER.sub(r"\1", " ".join(text.split()))) for text in _INSTRUCTION.findall(listing)]
    lines = [line for line in lines if line != "NOP"]
    if not (lines and (resources := _RESOURCES.search(listing))):
        raise Unreadable(f"cuobjdump shows no kernel in {Library(file).name}")
    registers, stack, shared = map(int, resources.groups()[1:])
    return Disassembled(KernelCode(len(lines), dict(Counter(map(_kind, lines))), registers, stack, shared), lines)


def kernels_in(tool: str, library: str, architecture: int) -> dict[str, tuple[str, ...]]:
    """CUDA C++ kernels by the names that a profiler gives, each with the options that pick it for `disassemble`.

    Of several builds, that is the one for the newest architecture that the GPU runs. Raises Unreadable.
    """
    sizes = [section.end - section.start for section in Library(library).sections if section.name == ".nv_fatbin"]
    if not 0 < sum(sizes) <= _LARGEST_LISTED:
        return {}
    _, *pieces = _ARCHITECTURE.split(output_of([tool, "--dump-resource-usage"], library))
    builds = sorted(
        (int(number), suffix, name)
        for number, suffix, text in zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True)
        for name, *_ in _RESOURCES.findall(text)
        if int(number) <= architecture
    )
    spelled = readable_names([name for _, _, name in builds])
    return {
        readable: ("--function", name, "--gpu-architecture", f"sm_{number}{suffix}")
        for readable, (number, suffix, name) in zip(spelled, builds, strict=False)
    }


def readable_names(mangled: Sequence[str]) -> list[str]:
    """As a profile has them. Raises Unreadable."""
    if not any(name.startswith("_Z") for name in mangled):
        return [name[:400] for name in mangled]
    return [name[:400] for name in output_of(["c++filt"], "kernels' names", given="\n".join(mangled)).splitlines()]


def change_of(name: str, before: Disassembled | None, after: Disassembled | None) -> KernelChange:
    change = KernelChange(name[:400], before and before.code, after and after.code)
    if before and after and max(len(before.lines), len(after.lines)) <= _MOST_COMPARED:
        lines = list(difflib.unified_diff(before.lines, after.lines, n=2, lineterm=""))[2:]
        rest = [f"… and {len(lines) - _MOST_DIFF_LINES:,} more lines"] if len(lines) > _MOST_DIFF_LINES else []
        change.diff = "\n".join([*lines[:_MOST_DIFF_LINES], *rest])
    return change


def _kind(line: str) -> str:
    """Its operation; for a load or a store, with its width in bits."""
    spelled = next(word for word in line.split() if not word.startswith("@"))
    operation = spelled.partition(".")[0]
    if operation not in _MOVES_MEMORY:
        return operation
    return f"{operation}.{width[1] if (width := _WIDTH.search(spelled)) else 32}"
