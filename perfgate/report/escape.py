"""Keeping names and error text as plain text in GitHub's markdown."""

from __future__ import annotations

import re

from perfgate.common.abridging import abridged

_ACTIVE = re.compile(r"[\\`*\[\]<>|~&$!]|(?<![^\W_])_|_(?![^\W_])")
# Mentions, issue numbers, emoji and bare links are found after parsing, so a backslash does not stop them.
_LINKING = re.compile(r"@(?=\w)|#(?=\d)|(?<![\w:]):(?=[\w+-]+:)|:(?=//)|\bwww(?=\.)|\bGH(?=-\d)", re.IGNORECASE)
_WORD_JOINER = "&#8288;"


def text(value: str, limit: int = 500) -> str:
    """For a paragraph or a table cell."""
    value = " ".join(_clipped(value, limit).split())
    value = _ACTIVE.sub(r"\\\g<0>", value)
    value = _LINKING.sub(rf"\g<0>{_WORD_JOINER}", value)
    return re.sub(r"^(\d*)([-+#=]|(?<=\d)[.)](?=\s))", r"\1\\\2", value)


def prose(value: str) -> str:
    """Like `text`, but `quoted` words stay code. Not for table cells."""
    pieces = re.split(r"(`[^`]+`)", " ".join(_clipped(value, 700).split()))
    return "".join(piece if index % 2 else _keeping_spaces(piece) for index, piece in enumerate(pieces)).strip()


def _keeping_spaces(piece: str) -> str:
    # Two code spans with nothing between them would merge their backticks.
    return f"{' ' * piece.startswith(' ')}{text(piece, 700)}{' ' * piece.endswith(' ')}" if piece.strip() else " "


def html(value: str) -> str:
    """For the inside of an HTML element, where backslashes do nothing."""
    value = " ".join(_clipped(value, 200).split())
    value = value.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return _LINKING.sub(rf"\g<0>{_WORD_JOINER}", value)


def code(value: str) -> str:
    value = " ".join(_clipped(value, 1000).splitlines())
    fence = _fence(value, 1)
    return f"{fence} {value} {fence}" if "`" in value else f"`{value}`"


def name(value: str) -> str:
    """A case's, as code, so that a copy of it has nothing added."""
    return code(_clipped(value, 200))


def cell(markdown: str) -> str:
    """In a table, a bar ends the cell even inside code."""
    return markdown.replace("|", "\\|")


def block(value: str, language: str = "text") -> str:
    value = abridged(value, 2500)
    fence = _fence(value, 3)
    return f"{fence}{language}\n{value}\n{fence}"


def _fence(value: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", value))])


def _clipped(value: str, limit: int) -> str:
    return value if len(value) <= limit else f"{value[: limit - 1]}…"
