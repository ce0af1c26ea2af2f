"""What is kept between checks, and when it may be trusted. docs/large-libraries.md has the rules."""

from __future__ import annotations

import contextlib
import datetime
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from perfgate.errors import PerfgateError
from perfgate.host.confinement import make_private, make_room
from perfgate.host.trees import Tree, differing_names
from perfgate.model.config import Config
from perfgate.model.event import Event
from perfgate.model.metrics import BUILD_TIME, FIRST_CALL
from perfgate.model.warnings import BuildNotKept, CacheEntryUnusable, CacheOpenToFork, RunWarning
from perfgate.project.build_cache import KeptFolder, Unusable
from perfgate.project.surroundings import Facts, Surroundings, as_cause, digest_of

_MARK = "a-fork-ran-here"
_FACTS = "facts.json"


class RecordsFolder(NamedTuple):
    path: Path
    why_new: str  # what sets it apart from the nearest one, if it is new and there are others


class Caches:
    def __init__(self, repository: Path, configs: Sequence[Config], warnings: list[RunWarning]) -> None:
        """`configs` are those that bind this check, the working tree's first."""
        self._repository, self._config, self._warnings = repository, configs[0], warnings
        self._month = f"{datetime.date.today():%Y-%m}"
        rules = [rule for config in configs for rule in (config, *config.overrides)]
        # A time that is gated must be measured afresh on both sides, unless the project has asked for the cache.
        self.cold = any(rule.threshold_of(FIRST_CALL) for rule in rules)
        self.gates_build_time = any(rule.threshold_of(BUILD_TIME) for rule in rules)
        self._keeps_builds = bool(self._config.build_cache) or not self.gates_build_time
        self._within_reach = {_usual_folder(), *filter(None, map(self._folder_of, configs))}
        self.is_for_a_fork = _this_event().may_run_a_forks_code
        self._folder = None if self.is_for_a_fork else self._usable(self._folder_of(self._config))

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        """Around all running of the project's code. A fork's can write to the caches, so they are marked."""
        self._mark()
        try:
            yield
        finally:
            self._mark()  # it may have removed the mark

    def _mark(self) -> None:
        for folder in self._within_reach if self.is_for_a_fork else ():
            with contextlib.suppress(OSError):  # then the fork cannot write there either
                folder.mkdir(parents=True, exist_ok=True)
                (folder / _MARK).mkdir()

    def _folder_of(self, config: Config) -> Path | None:
        if isinstance(config.build_cache, str) and config.build_cache:
            return self._repository / os.path.expanduser(os.path.expandvars(config.build_cache))
        return None if config.build_cache is False else _usual_folder()

    def _usable(self, folder: Path | None) -> Path | None:
        if folder and os.path.lexists(folder / _MARK):
            self._warnings.append(CacheOpenToFork(str(folder)))
            return None
        return folder

    def kernels(self, kind: str) -> Path | None:
        """A folder for what is filed by its content. Each month begins a new one, which bounds its size."""
        if not self._folder or self.cold:
            return None
        folder = self._folder / f"kernels-{self._month}" / kind
        try:
            make_private(folder.parent)
            folder.mkdir(exist_ok=True)
        except OSError:
            return None
        for old in sorted(self._folder.glob("kernels-[0-9][0-9][0-9][0-9]-[0-9][0-9]"))[:-2]:
            shutil.rmtree(old, ignore_errors=True)
        return folder.resolve() if os.access(folder, os.W_OK) else None

    def packages(self) -> Path | None:
        """A folder for the sides' own dependencies."""
        with contextlib.suppress(OSError):
            return make_private(self._folder / "packages").resolve() if self._folder else None
        return None

    def build_of(self, tree: Tree, surroundings: Surroundings) -> KeptFolder | None:
        if not (self._folder and self._keeps_builds and tree.side == "before"):
            return None
        return KeptFolder(self._folder, "build", tree, tree.folder, surroundings)

    def compiled_by(self, tree: Tree, surroundings: Surroundings) -> KeptFolder | None:
        """What the base's code compiles as it runs, with compilers other than Triton."""
        if not self._folder or self.cold or tree.side != "before" or tree.built_elsewhere:
            return None
        return KeptFolder(self._folder, "compiled", tree, tree.cache, surroundings)

    def records(self, facts: Facts) -> RecordsFolder | None:
        """For what this repository's tests have run, in these surroundings."""
        if not self._folder:
            return None
        month = self._folder / f"records-{self._month}"
        for old in self._folder.glob("records-[0-9][0-9][0-9][0-9]-[0-9][0-9]"):
            if old.name < month.name:
                shutil.rmtree(old, ignore_errors=True)
        prefix = digest_of(self._repository)
        folder = month / f"{prefix}-{digest_of(sorted(facts.items()))}"
        try:
            make_private(month)
            others = [] if folder.exists() else [_facts_in(file) for file in month.glob(f"{prefix}-*/{_FACTS}")]
            folder.mkdir(exist_ok=True)
            (folder / _FACTS).write_bytes(msgspec.json.encode(facts))
        except OSError:
            return None
        changed = min((differing_names(other, facts) for other in others if other), key=len, default=None)
        return RecordsFolder(folder, as_cause(changed) if changed else "")

    def cases_seen(self, runner: object) -> Path | None:
        """A file for the cases that this repository's checks have found on that runner."""
        with contextlib.suppress(OSError):
            name = f"{digest_of([self._repository, runner])}.json"
            return make_private(self._folder / "cases") / name if self._folder else None
        return None

    def restore(self, folder: KeptFolder) -> float | None:
        """As `KeptFolder.restore`. An entry that cannot be trusted gives a warning, and None."""
        try:
            return folder.restore()
        except Unusable as cause:
            self._warnings.append(CacheEntryUnusable(folder.kind, str(cause)))
            return None

    def keep(self, folder: KeptFolder, seconds: float) -> None:
        try:
            folder.store(seconds)
        except (OSError, UnicodeError) as error:
            self._warnings.append(BuildNotKept(str(error)))


def _facts_in(file: Path) -> Facts:
    try:
        return msgspec.json.decode(file.read_bytes(), type=Facts)
    except msgspec.DecodeError:
        return {}


def _this_event() -> Event:
    """A container may be given a workflow's variables without the file that they name."""
    try:
        return Event.from_environment(os.environ)
    except PerfgateError:
        return Event(os.environ.get("GITHUB_EVENT_NAME", ""), {})


def _usual_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "perfgate").absolute()


def share_inductors_choices(source: Tree, destination: Tree) -> None:
    """Inductor files each kernel's tuned configuration under a digest of its code, so these fit unchanged ones only."""
    if source.overlay.compiles_apart or destination.overlay.compiles_apart:
        return
    for file in source.cache.rglob("*.best_config"):
        copy = make_room(destination.cache, str(file.relative_to(source.cache)))
        copy.unlink(missing_ok=True)  # sides that run at once have each made a choice
        shutil.copy(file, copy)
