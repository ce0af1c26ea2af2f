"""Keeping the environment's secrets out of all that the gate writes. GitHub masks logs, but no comment or artifact."""

from __future__ import annotations

import base64
import functools
import json
import os
import re
from collections.abc import Iterator
from typing import Any, TypeVar, cast
from urllib.parse import quote, unquote

import msgspec

T = TypeVar("T")

MASK = "***"
_SECRET_NAME = re.compile(
    r"(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|COOKIE|WEBHOOK)S?(_|$)"
    r"|(API|ACCESS|PRIVATE|LICEN[CS]E|SIGNING|SSH)_?KEY|(^|_)(AUTH|PASS|PAT)(_|$)|_PWD$",
    re.IGNORECASE,
)
_IN_A_URL = re.compile(r"://(?:[^/\s:@]*:)?([^/\s@]+)@")
_LONG_WORD = re.compile(r"[A-Za-z0-9]{20,}")
_TURN = re.compile(r"[a-z](?=[A-Z0-9])|[A-Z](?=[0-9])|[0-9](?=[A-Za-z])")  # random text has many
_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_PLAIN_WORD = re.compile(r"[A-Za-z]{,11}|[0-9]{,11}")  # as `postgres`, which may well be in a case's name
_SHORTEST, _FEWEST_TURNS = 8, 5
# Jobs and baselines are matched by these, and the gate fills them itself.
_KEPT_FIELDS = {"before_commit", "after_commit", "commit", "runner", "machine"}


def redacted(value: T) -> T:
    """A text, or a copy of a record or a list of records, with every secret masked."""
    secrets = _secrets(tuple(os.environ.items()))
    if not isinstance(value, str) and not secrets.are_in(value):
        return value
    return cast(T, _masked(value, secrets))


class _Secrets:
    """A random secret is also known by either of its ends, since messages are cut short and abridged."""

    def __init__(self, whole: set[str], random: set[str]) -> None:
        ordered = sorted(whole | random, key=len, reverse=True)
        starts = [word[:length] for word in random for length in range(_SHORTEST, len(word))]
        ends = [word[-length:] for word in random for length in range(_SHORTEST, len(word))]
        self._texts = [*ordered, *sorted([*starts, *ends], key=len, reverse=True)]
        self._signs = {*whole, *(word[:_SHORTEST] for word in random), *(word[-_SHORTEST:] for word in random)}

    def are_in(self, record: object) -> bool:
        encoded = msgspec.json.encode(record) if self._signs else b""
        return any(json.dumps(s, ensure_ascii=False)[1:-1].encode(errors="replace") in encoded for s in self._signs)

    def mask(self, text: str) -> str:
        for secret in self._texts if any(sign in text for sign in self._signs) else ():
            text = text.replace(secret, MASK)
        return text


@functools.lru_cache(1)
def _secrets(variables: tuple[tuple[str, str], ...]) -> _Secrets:
    whole, random = set[str](), set[str]()
    for name, value in variables:
        paths = [] if _IN_A_URL.search(value) else value.split(os.pathsep)  # `//root` and `//` would exist
        if any(path.startswith("/") and os.path.exists(path) for path in paths):
            continue
        declared = [value.strip(), *value.split("\n")] if _SECRET_NAME.search(name) else []
        declared += _IN_A_URL.findall(value)
        declared = [text for text in declared if len(text.strip()) >= _SHORTEST and not _PLAIN_WORD.fullmatch(text)]
        whole.update(form for text in declared for form in _forms(text.strip()))
        words = filter(_looks_random, _LONG_WORD.findall(value))
        random.update(word for word in words if declared or not _COMMIT.fullmatch(word))
    return _Secrets(whole, random)


def _looks_random(word: str) -> bool:
    return len(_TURN.findall(word)) >= _FEWEST_TURNS


def _forms(secret: str) -> Iterator[str]:
    """As programs print it: plainly, in quotes, in a URL and in a header."""
    yield from (secret, repr(secret)[1:-1], json.dumps(secret)[1:-1], unquote(secret))
    yield quote(os.fsencode(secret), safe="")
    yield base64.b64encode(os.fsencode(secret)).decode()


def _masked(value: Any, secrets: _Secrets) -> Any:
    if isinstance(value, str):
        return secrets.mask(value)
    if isinstance(value, list | tuple):
        return [_masked(item, secrets) for item in value]
    if isinstance(value, dict):
        return {_masked(key, secrets): _masked(item, secrets) for key, item in value.items()}
    if isinstance(value, msgspec.Struct):
        names = (name for name in value.__struct_fields__ if name not in _KEPT_FIELDS)
        return msgspec.structs.replace(value, **{name: _masked(getattr(value, name), secrets) for name in names})
    return value
