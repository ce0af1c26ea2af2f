"""What the caller asks of a run."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from perfgate.errors import PerfgateError
from perfgate.host import machine
from perfgate.host.overlays import Wishes
from perfgate.project.dependencies.pins import parse_pin
from perfgate.project.dependencies.uv import local_path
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
    """Each field is the `perfgate check` flag of its name, but `keyword` (-k), `marker` (-m) and `with_packages`."""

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
    with_packages: Sequence[str] = ()
    with_env: Mapping[str, str] = field(default_factory=dict)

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
        if self.wishes and self.stored:
            raise PerfgateError("--with and --with-env compare two sides, and --stored has only one; leave it out")

    @property
    def wishes(self) -> Wishes:
        """For the after side."""
        for name, value in self.with_env.items():
            if not re.fullmatch(r"[^=\0]+", name) or "\0" in value:
                raise PerfgateError(f"--with-env: {name!r} is not a variable's name")
        texts = [self.with_packages] if isinstance(self.with_packages, str) else self.with_packages
        return Wishes(tuple(map(self._requirement, texts)), dict(self.with_env))

    def _requirement(self, text: str) -> str:
        """A path in it is made absolute."""
        try:
            pin = parse_pin(text.partition(";")[0], {})
        except ValueError as error:
            raise PerfgateError(
                f"--with {text!r} is no requirement: {error}. Give it as `triton==3.7.*`, as `triton @ URL`, or a wheel"
            ) from None
        path = local_path(pin.url, Path(self.folder).absolute()) if pin and pin.url else None
        return str(replace(pin, url=str(path))) if pin and path else text

    @property
    def with_arguments(self) -> list[str]:
        variables = [f"--with-env={name}={value}" for name, value in self.with_env.items()]
        return [*(f"--with={text}" for text in self.wishes.requirements), *variables]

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
