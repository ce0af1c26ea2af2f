"""The timelines that `history --measure` has made. They lie in git's own folder, and are never committed."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from perfgate.model.files import FORMAT, decode_json, read_text, write_json
from perfgate.model.history import Measured, Timeline
from perfgate.project.git import Repository


def read_timelines(repository: Repository) -> list[Timeline]:
    if not (file := _file(repository)).exists():
        return []
    return decode_json(read_text(file), Measured, str(file), "delete it, and measure again").timelines


def keep_timelines(repository: Repository, timelines: Sequence[Timeline]) -> None:
    """Each replaces its case's earlier one, whose benchmark may have been another."""
    if timelines:
        by_case = {(line.id, line.machine): line for line in [*read_timelines(repository), *timelines]}
        write_json(_file(repository), Measured(FORMAT, list(by_case.values())))


def _file(repository: Repository) -> Path:
    return repository.root / repository.text("rev-parse", "--git-common-dir") / "perfgate-history.json"
