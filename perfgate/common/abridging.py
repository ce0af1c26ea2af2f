"""Shortening an error's text. Compilers quote the source first, and say what is wrong with it last."""

from __future__ import annotations

_GAP = "\n…\n"


def abridged(text: str, limit: int) -> str:
    """Its start and its end, in at most `limit` characters."""
    if len(text) <= limit:
        return text
    half = (limit - len(_GAP)) // 2
    start, end = text[:half], text[-half:]
    return (start.rpartition("\n")[0] or start) + _GAP + (end.partition("\n")[2] or end)
