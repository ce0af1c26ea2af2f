"""What is kept between checks, and when it may be trusted. docs/large-libraries.md has the rules."""

from __future__ import annotations

import contextlib
import datetime
import hashlib
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from perfgate.errors import PerfgateError
from perfgate.host.confinement import make_private, make_room
from perfgate.host.trees import Tree
from perfgate.model.config import Config
from perfgate.model.event import Event
from perfgate.project.build_cache import KeptFolder

_MARK = "a-fork-ran-here"
_TOOLS = ("cc", "c++", "gcc", "clang", "nvcc", "hipcc", "gfortran", "ld", "cmake", "ninja", "cargo", "rustc", "go")
# Variables that differ between jobs and shells. Any other may change what a build makes.
_VOLATILE = re.compile(
    r"(GITHUB|RUNNER|ACTIONS|INPUT|PERFGATE|PYTEST|SSH|XDG|DBUS|TERM|TMUX|VSCODE|SYSTEMD|GIT_CONFIG)\w*|\w*TOKEN\w*"
    r"|_|(OLD)?PWD|SHLVL|HOSTNAME|TMPDIR|COLUMNS|LINES|WINDOWID|INVOCATION_ID|JOURNAL_STREAM"
)


class Caches:
    def __init__(self, repository: Path, configs: Sequence[Config], warnings: list[str]) -> None:
        """`configs` are those that bind this check, the working tree's first."""
        self._repository, self._config, self._warnings = repository, configs[0], warnings
        self._month = f"{datetime.date.today():%Y-%m}"
        rules = [rule for config in configs for rule in (config, *config.overrides)]
        # A time that is gated must be measured afresh on both sides, unless the project has asked for the cache.
        self.cold = any(rule.first_call_threshold for rule in rules)
        self._keeps_builds = bool(self._config.build_cache) or not any(rule.build_time_threshold for rule in rules)
        self._within_reach = {_usual_folder(), *filter(None, map(self._folder_of, configs))}
        self._fork = _this_event().may_run_a_forks_code
        self._folder = None if self._fork else self._usable(self._folder_of(self._config))

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        """Around all running of the project's code. A fork's can write to the caches, so they are marked."""
        self._mark()
        try:
            yield
        finally:
            self._mark()  # it may have removed the mark

    def _mark(self) -> None:
        for folder in self._within_reach if self._fork else ():
            with contextlib.suppress(OSError):  # then the fork cannot write there either
                folder.mkdir(parents=True, exist_ok=True)
                (folder / _MARK).mkdir()

    def _folder_of(self, config: Config) -> Path | None:
        if isinstance(config.build_cache, str) and config.build_cache:
            return self._repository / os.path.expanduser(os.path.expandvars(config.build_cache))
        return None if config.build_cache is False else _usual_folder()

    def _usable(self, folder: Path | None) -> Path | None:
        if folder and os.path.lexists(folder / _MARK):
            self._warnings.append(
                "Nothing is kept between checks, because a fork's code has run where it could write to the cache; "
                f"if you trust this runner, delete {folder}."
            )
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

    def build_of(self, tree: Tree, conditions: object) -> KeptFolder | None:
        if not (self._folder and self._keeps_builds and tree.side == "before"):
            return None
        return KeptFolder(self._folder, "build", tree, tree.folder, [conditions, self._surroundings()])

    def compiled_by(self, tree: Tree, conditions: object) -> KeptFolder | None:
        """What the base's code compiles as it runs, with compilers other than Triton."""
        if not self._folder or self.cold or tree.side != "before" or tree.built_elsewhere:
            return None
        return KeptFolder(self._folder, "compiled", tree, tree.cache, [conditions, self._surroundings()])

    def records(self, conditions: object) -> Path | None:
        """The folder for what this repository's tests have run, under these conditions."""
        if not self._folder:
            return None
        facts = [self._repository, conditions, self._surroundings()]
        month = self._folder / f"records-{self._month}"
        for old in self._folder.glob("records-[0-9][0-9][0-9][0-9]-[0-9][0-9]"):
            if old.name < month.name:
                shutil.rmtree(old, ignore_errors=True)
        try:
            make_private(month)
        except OSError:
            return None
        return month / hashlib.sha256(repr(facts).encode()).hexdigest()[:32]

    def keep(self, folder: KeptFolder, seconds: float) -> None:
        try:
            folder.store(seconds)
        except OSError as error:
            self._warnings.append(f"The base's build was not kept; check `build_cache`: {str(error)[:300]}")

    def _surroundings(self) -> list[object]:
        """The month stands for what cannot be seen, such as the system's headers."""
        variables = sorted(item for item in os.environ.items() if not _VOLATILE.fullmatch(item[0]))
        tools = [Path(path) for path in map(shutil.which, _TOOLS) if path]
        data = [self._repository / path for path in self._config.data]
        files = [*tools, *data, *(file for folder in data for file in sorted(folder.rglob("*")))]
        stamps = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.is_file()]
        return [variables, stamps, self._config.env, self._month]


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
    for file in source.cache.rglob("*.best_config"):
        copy = destination.cache / file.relative_to(source.cache)
        if not os.path.lexists(copy):
            shutil.copy(file, make_room(destination.cache, str(file.relative_to(source.cache))))
