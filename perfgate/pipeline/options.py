"""What the caller asks of a run."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from perfgate.errors import PerfgateError
from perfgate.host import machine
from perfgate.project.git import Repository


def default_runner() -> str:
    """The runner's name where neither an option nor the configuration gives one."""
    return machine.describe_machine(machine.find_gpus(), None).name


def parse_shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*(\d{1,4})\s*/\s*(\d{1,4})\s*", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]) <= 1000:
        raise PerfgateError(f"--shard must be I/N with 1 <= I <= N <= 1000, such as 2/4, not {text!r}")
    return int(match[1]), int(match[2])


@dataclass(frozen=True, kw_only=True)
class Options:
    """Each field is the `perfgate check` flag of the same name; `keyword` is -k and `marker` is -m."""

    paths: Sequence[str] = ()
    base: str | None = None
    stored: bool = False
    keyword: str | None = None
    marker: str | None = None
    level: Literal["core", "comprehensive"] = "core"
    budget: float | None = None
    timeout: float | None = None
    python: str | None = None
    runner: str | None = None
    jobs: int = 1
    shard: str | None = None
    all: bool = False
    before_built: Path | None = None
    after_built: Path | None = None
    gpus: int | Literal["all"] = 1
    folder: Path = field(default_factory=Path.cwd)  # anywhere in the repository; `paths` are relative to it
    sanitize: bool = False
    explain: bool = False
    threshold: float | None = None  # a fraction: 0.05 for 5%

    def __post_init__(self) -> None:
        if self.base is not None and self.stored:
            raise PerfgateError("--base and --stored are two different things to compare with; give one of them")
        if self.level not in ("core", "comprehensive"):
            raise PerfgateError(f"--level must be core or comprehensive, not {self.level!r}")
        numbers = {"budget": self.budget, "timeout": self.timeout, "jobs": self.jobs, "threshold": self.threshold}
        for name, value in numbers.items():
            if value is not None and not 0 < value < math.inf:
                raise PerfgateError(f"--{name} must be a number above zero, not {value:g}")
        if self.gpus != "all" and not (isinstance(self.gpus, int) and self.gpus > 0):
            raise PerfgateError(f"--gpus must be a number above zero or `all`, not {self.gpus!r}")
        if self.shard is not None:
            parse_shard(self.shard)
        self._require_builds()

    def _require_builds(self) -> None:
        given = {side: folder.resolve() for side, folder in self.builds.items()}
        for side, folder in given.items():
            if not folder.is_dir() or not any(folder.iterdir()):
                raise PerfgateError(f"--{side}-built {folder} is not a folder with files in it")
        if len(given) == 2 and given["before"] == given["after"]:
            raise PerfgateError("--before-built and --after-built are one folder, so no change could show")
        if "before" in given and self.base is None:
            raise PerfgateError("--before-built needs --base, to say which commit it was built from")

    @property
    def builds(self) -> dict[str, Path]:
        """By side, the folders that were built elsewhere."""
        sides = {"before": self.before_built, "after": self.after_built}
        return {side: Path(self.folder, folder) for side, folder in sides.items() if folder}

    @property
    def part(self) -> tuple[int, int]:
        """This job's shard, and how many there are."""
        return (1, 1) if self.shard is None else parse_shard(self.shard)

    @property
    def all_jobs(self) -> int:
        """Those that share the error budget: at least this runner's shards."""
        return max(self.jobs, self.part[1])

    @property
    def filters(self) -> list[str]:
        """As pytest arguments. A case that is named in full runs whatever its level."""
        named = bool(self.paths) and all("::" in path for path in self.paths)
        arguments = [f"--perfgate-level={'comprehensive' if named else self.level}"]
        for flag, expression in {"-k": self.keyword, "-m": self.marker}.items():
            arguments += [flag, expression] if expression else []
        return arguments

    def base_in(self, repository: Repository) -> str:
        """The commit to compare with; HEAD if none is given. A build that was made elsewhere is of the very commit."""
        return (repository.commit if self.before_built else repository.base_commit)(
            "HEAD" if self.base is None else self.base
        )

    def selectors(self, root: Path, commands: Container[str] = ()) -> list[str]:
        """`paths`, relative to the repository's root. `commands` are the configured programs' names."""
        selectors = []
        for path in self.paths:
            name, separator, rest = path.partition("::")
            if name in commands:
                selectors.append(path)
                continue
            file = (Path(self.folder) / name).resolve()
            if not file.exists():
                raise PerfgateError(f"no such file or folder: {name}; give the path of benchmarks, or a case's id")
            if not file.is_relative_to(root):
                raise PerfgateError(f"{name} is outside the repository {root}; give a path inside it")
            selectors.append(os.path.relpath(file, root) + separator + rest)
        return selectors
