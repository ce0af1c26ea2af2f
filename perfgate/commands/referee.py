"""What `perfgate watch --json` adds to a round: which files it has judged, and whether a gain is one to keep."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from pathlib import Path

from perfgate.host.trees import Tree, differing_files
from perfgate.judge.gains import gains_to_confirm, is_to_keep
from perfgate.model import words
from perfgate.model.result import Case, Result
from perfgate.model.ruling import Digests
from perfgate.pipeline.options import Options
from perfgate.pipeline.pipeline import Pipeline
from perfgate.progress import Progress
from perfgate.project.git import Repository
from perfgate.stats.rule import spent_after


class Referee:
    """One serves a whole command, so that neither a mark nor a new configuration renews its error budget."""

    def __init__(self) -> None:
        self.files: Digests = {}  # this and the next two are of the latest round
        self.second_timings: list[Case] = []
        self.keeps = False
        self._edited: set[str] = set()
        self._attempts = 0  # to confirm a gain

    @property
    def risk(self) -> float:
        return spent_after(self._attempts)

    def note_saves(self, names: Sequence[str]) -> None:
        self._edited.update(names)

    def begin(self, before: Tree, after: Tree) -> None:
        """Before the round's benchmarks run."""
        self.note_saves(differing_files(before, after))
        self._begin(after.root)

    def begin_without_sides(self, options: Options) -> None:
        self._begin(Repository.containing(options.folder).root)

    def confirm(self, pipeline: Pipeline, result: Result, progress: Progress) -> None:
        """The first timing only picks the cases, so a round with no gain spends nothing."""
        if gains := gains_to_confirm(result):
            self._attempts += 1
            self.second_timings = pipeline.confirm(gains, self._attempts, progress)
            self.keeps = is_to_keep(self.second_timings)

    def _begin(self, root: Path) -> None:
        self.files = {words.printable(name): _digest_of(root / name) for name in sorted(self._edited)}
        self.second_timings, self.keeps = [], False


def _digest_of(file: Path) -> str | None:
    try:
        return hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else None
    except OSError:
        return None
