"""Reading the functions and data of PTX, which the driver compiles for a GPU that a library has no machine code for."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from perfgate.changes.gpu.units import Piece, Unit, plain_data, plain_name

_REMARKS = re.compile(r'("[^"\n]*")|//.*|/\*[\s\S]*?\*/|^\s*\.(?:loc|file)\s.*', re.MULTILINE)
_HEAD = re.compile(r"^\.(?:version|target|address_size)\b.*", re.MULTILINE)
_NAME = re.compile(r"[A-Za-z_$][\w$]*")
_PRIVATE = re.compile(r"[\w$]*(?:__nv_static_|_GLOBAL__N_|_INTERNAL_)[\w$]*")
_FUNCTION = re.compile(r"\.(entry|func)\s*(?:\.attribute\s*\(.*?\)+\s*)?(?:\([^)]*\)\s*)?([\w$]+)")
_STRING = re.compile(r"(.*\s([\w$]+))\[\d+\] = \{([\d, ]+)\};")
_NUMBERED = re.compile(r"\$?L__\w+|\b(?:BB\d+_|__local_depot|prototype_)\d+")  # through the whole unit


def read_ptx(contents: Iterable[bytes]) -> Unit:
    """Of several translation units, if the driver links those. Raises ValueError if one is damaged."""
    unit = Unit()
    for content in contents:
        text = _REMARKS.sub(lambda match: match[1] or "", content.rstrip(b"\0").decode(errors="replace"))
        if not (head := _HEAD.findall(text)):
            raise ValueError("an image is no PTX")
        unit.shared.parts.append(head)
        for statement in _statements(_HEAD.sub("", text)):
            function = _FUNCTION.search(statement.partition("{")[0])
            if function and statement.endswith("}"):
                _add(unit.functions.setdefault(function[2], Piece()), _renumbered(statement))
                if function[1] == "entry":
                    unit.kernels[function[2]] = function[2]
            elif not (function or statement.startswith(".section")):  # no declaration, and nothing for a debugger
                _add(unit.shared, _without_path(statement))
    return unit


def _add(piece: Piece, statement: str) -> None:
    piece.parts.append(_PRIVATE.sub(lambda match: plain_name(match[0]), statement))
    piece.uses += dict.fromkeys(_NAME.findall(statement))


def _statements(text: str) -> Iterator[str]:
    """Those outside all braces."""
    depth = start = 0
    for match in re.finditer(r"\};?|[{;]", text):
        depth += {"{": 1, "}": -1, ";": 0}[match[0][0]]
        if not depth:
            yield " ".join(text[start : match.end()].split())
            start = match.end()
    if text[start:].strip():
        raise ValueError("PTX ends within a statement")


def _renumbered(function: str) -> str:
    numbers: dict[str, int] = {}
    return _NUMBERED.sub(lambda match: f"#{numbers.setdefault(match[0], len(numbers))}", function)


def _without_path(statement: str) -> str:
    match = _STRING.fullmatch(statement) if ".b8 " in statement and "$str" in statement else None
    if not match:
        return statement
    content = bytes(map(int, match[3].split(","))).rstrip(b"\0") + b"\0"  # PTX leaves out the last zeros
    plain = plain_data(match[2], content)
    return statement if plain == content else f"{match[1]} = {plain!r}"
