"""Which lines time another library's code, and beside which cases they are shown."""

from __future__ import annotations

import functools
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from perfgate.common.peer_words import names_a_peer, words_in
from perfgate.model import case_id
from perfgate.wire.protocol import HelperCall


class Line(NamedTuple):
    case: str
    test: str
    row: str  # a reference is shown only beside cases of its own row
    label: str
    words: frozenset[str]  # that may tell it from the others of its row
    chosen: bool = False  # it is a reference even with no other line beside it


class Peers:
    def __init__(self, patterns: Sequence[str], tests: Collection[str] = (), packages: Sequence[str] = ()) -> None:
        """A pattern that begins with `!` keeps a case gated. `tests` are all the tree's, once it has been collected."""
        self._tests, self._own_words = tests, words_in(" ".join(packages))
        self._patterns = [pattern for pattern in patterns if not pattern.startswith("!")]
        self._exceptions = [pattern[1:] for pattern in patterns if pattern.startswith("!")]
        self._gated: dict[str, dict[str, Line]] = {}  # by row and case
        self._references: dict[str, Line] = {}
        self._promoted: set[str] = set()
        self.seconds: dict[str, float] = {}  # of those that were timed

    def is_reference(self, case: str, test: str, call: HelperCall | None, uses_the_project: bool = True) -> bool:
        """Every case that a survey meets must be shown here, wanted or not."""
        pattern = next((pattern for pattern in self._patterns if case_id.matches(pattern, case)), None)
        if call:
            line = Line(case, test, f"{test}::{call.row}", call.line, _words(call.line), pattern is not None)
        else:
            module, _, name = case.partition("::")
            label = re.sub(r"[*?\[\]:]+", " ", pattern or "").strip(" -_")
            line = Line(case, test, module, label, _words(name) - _words(label), pattern is not None)
        excepted = case in self._promoted or any(case_id.matches(exception, case) for exception in self._exceptions)
        rows = {} if call else _rows_of(case, test)
        if not (line.chosen or uses_the_project or excepted):
            line = self._as_a_peers(case, test, rows) or line
        if not excepted and (line.chosen or (call and call.peer)):
            self._references[case] = line
            return True
        self._gated.setdefault(line.row, {})[case] = line
        for row, word in rows.items():
            self._gated.setdefault(row, {})[case] = Line(case, test, row, word, frozenset())
        return False

    def _as_a_peers(self, case: str, test: str, rows: dict[str, str]) -> Line | None:
        """If a word of its id names a peer, and another test's id differs only in that word."""
        for row, word in rows.items():
            if names_a_peer(word, self._own_words) and row.removesuffix(case.removeprefix(test)) in self._own_rows:
                return Line(case, test, row, word, frozenset(), chosen=True)
        return None

    @functools.cached_property
    def _own_rows(self) -> set[str]:
        own = (test for test in self._tests if not self._has_a_peers_word(test))
        return {row for test in own for row in _rows_of(test, test)}

    def _has_a_peers_word(self, test: str) -> bool:
        return any(names_a_peer(word, self._own_words) for word in words_in(test.partition("::")[2]))

    def holds(self, case: str) -> bool:
        return case in self._references

    def promote(self, test: str) -> bool:
        """A line that only seems to be a peer's, and has no other beside it, is the project's own. Says if any is."""
        alone = [
            case
            for case, line in self._references.items()
            if line.test == test and not line.chosen and line.row not in self._gated
        ]
        for case in alone:
            del self._references[case]
        self._promoted.update(alone)
        return bool(alone)

    def by_case(self) -> tuple[dict[str, dict[str, float]], list[str]]:
        """Each gated case's references, with their seconds; and the references that belong to no case."""
        found: dict[str, dict[str, float]] = {}
        alone = []
        rows: dict[str, list[Line]] = {}
        for line in self._references.values():
            rows.setdefault(line.row, []).append(line)
        for row, references in rows.items():
            for line in (line for line in references if line.case in self.seconds):
                partners = _partners(line, references, list(self._gated.get(row, {}).values()))
                alone += [] if partners else [line.case]
                for partner in partners:
                    found.setdefault(partner.case, {})[line.label or "reference"] = self.seconds[line.case]
        return found, alone


def _rows_of(case: str, test: str) -> dict[str, str]:
    """The id without each one of its test's words, with that word; and without none."""
    module, _, name = test.partition("::")
    words = re.findall(r"[^\W_]+", name)
    return {
        f"{module}::{' '.join([*words[:at], *words[at + 1 :]])}{case.removeprefix(test)}": word
        for at, word in enumerate([*words, ""])
    }


def _partners(line: Line, references: Sequence[Line], gated: Sequence[Line]) -> list[Line]:
    """Where a row has several operators, as `torch_add` and `torch_mul`, their words tell which goes with which."""
    if "::" not in line.row:  # a whole module's tests, whose ids must agree in all else
        return [other for other in gated if line.words <= other.words]
    known = frozenset().union(*(other.words for other in gated))
    telling = frozenset().union(*(other.words for other in references)) & known
    if telling and not line.words & telling:
        return list(gated) if len(gated) == 1 else []
    return [other for other in gated if line.words & known <= other.words]


def _words(text: str) -> frozenset[str]:
    return frozenset(words_in(text))
