"""Further starting points: the calls that the project's own tests make, since they know its options."""

from __future__ import annotations

import functools
import os
import re
import time
from collections.abc import Collection, Sequence

from perfgate.engine.interfaces import SamplerError
from perfgate.host.trees import Tree
from perfgate.neighbours.pair import Origin
from perfgate.neighbours.search import Search, Tally
from perfgate.neighbours.venue import Venue, close_all, seconds_for
from perfgate.sources.pytest.explorer import Explorer
from perfgate.sources.pytest.source import PytestSource
from perfgate.wire import protocol
from perfgate.wire.neighbours import CallForm

_TEST_FILE = re.compile(r"test_.*\.py|.*_test\.py")
_MOST_FILES, _MOST_TESTS = 4, 200
_TEST_TIMEOUT, _TIMEOUT = 20.0, 60.0  # to get to a call, and for one neighbour
_SHARES = 6  # of the time that is left, of which one call's neighbours get one


def files_naming(names: Collection[str], before: Tree, after: Tree, but: Collection[str]) -> list[str]:
    """Test files that both trees have. Those that are named after a function come first."""
    if not names:
        return []
    pattern = re.compile(rf"\b({'|'.join(map(re.escape, names))})\b".encode())
    plain = [re.sub(r"[\W_]", "", name).lower() for name in names]

    def rank(file: str) -> tuple[int, int, str]:
        stem = re.sub(r"[\W_]|test|py$", "", os.path.basename(file)).lower()
        return -max(len(stem) * (stem in name) for name in plain), file.count("/"), file

    def names_one(file: str) -> bool:
        return bool(pattern.search(os.fsencode(file).replace(b"test_", b" ") + (before.root / file).read_bytes()))

    common = (file for file in before.files.keys() & after.files.keys() if file not in but)
    found = [file for file in common if _TEST_FILE.fullmatch(os.path.basename(file)) and names_one(file)]
    return sorted(found, key=rank)[: min(_MOST_FILES, (len(names) + 1) // 2)]


class Tests:
    def __init__(self, venue: Venue, sources: Sequence[PytestSource], files: Sequence[str]) -> None:
        """They are collected in the background."""
        self._venue = venue
        self.files = files
        self._pair = venue.pair([functools.partial(source.explorer_of_tests, files) for source in sources])
        self._is_closed = False
        self.tallies: dict[str, Tally] = {}  # by function

    def explore(self, functions: Sequence[str], files: Sequence[str], known: Collection[str], seconds: float) -> None:
        """Their calls of those functions, or of any in those files. `known` are the kinds that need no more."""
        listings = self._pair.on_both(lambda side: side.ask(protocol.ListTests()))
        if isinstance(old := listings[0], SamplerError) or isinstance(new := listings[1], SamplerError):
            return
        common = {test.id for test in new.tests if test.selected}
        kinds, started = set(known), time.monotonic()
        tests = _spread([test.id for test in old.tests if test.id in common and test.selected])
        names = {name.rpartition(".")[2] for name in functions}
        tests.sort(key=lambda test: names.isdisjoint(re.findall(r"\w+", test.replace("test_", ""))))
        for test in tests[:_MOST_TESTS]:
            self._venue.clock.check()
            if time.monotonic() - started > seconds:
                break
            origin = Origin(functools.partial(_capture, protocol.CaptureInTest(test, [*functions], [*files])), _TIMEOUT)
            try:
                forms = self._venue.common_calls(self._pair, origin)
            except SamplerError:
                continue
            for call, form in forms.items():
                tally = self.tallies.setdefault(form.name, Tally())
                seconds = max(seconds, seconds_for(form) / 2)
                if form.kind not in kinds and not tally.has_failed and call not in origin.in_doubt:
                    kinds.add(form.kind)
                    self._search(Search([self._pair], origin, call, form, tally), started + seconds, tally, test)

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            close_all([self._pair])

    def _search(self, search: Search, deadline: float, tally: Tally, test: str) -> None:
        known = len(tally.defects)
        search.find_base(is_whole_needed=False)
        if search.base:
            search.try_around((deadline - time.monotonic()) / _SHARES, needs_all=False)
        tally.defects[known:] = [defect.in_test(test) for defect in tally.defects[known:]]


def _capture(request: protocol.CaptureInTest, explorer: Explorer, side: int) -> list[CallForm]:
    return explorer.ask(request, _TEST_TIMEOUT)


def _spread(tests: Sequence[str]) -> list[str]:
    """Each function's first, then its last, then those ever further between, so that any beginning is a fair sample."""
    by_function: dict[str, list[str]] = {}
    for test in tests:
        by_function.setdefault(test.partition("[")[0], []).append(test)
    ranks = {
        test: (0 if not at else 1 if at == len(own) - 1 else 2 + int(f"{at:020b}"[::-1], 2) * len(own) // (1 << 20))
        for own in by_function.values()
        for at, test in enumerate(own)
    }
    return sorted(tests, key=ranks.__getitem__)
