"""`.github/perfgate.yml`."""

from __future__ import annotations

import difflib
import posixpath
import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
import yaml

from perfgate.common.percent import parse_percent
from perfgate.errors import PerfgateError
from perfgate.model.files import read_text
from perfgate.model.metrics import ALL_METRICS, MetricSpec
from perfgate.model.result import Failure

CONFIG_FILE = ".github/perfgate.yml"
BASELINES = "baselines"
AUTO = "auto"
MACHINE_NAME = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}\Z"

Seconds = Annotated[float, msgspec.Meta(gt=0, le=1e7)]
MovedCode = Literal["fail", "warn"]
Better = Literal["smaller", "bigger"]


if TYPE_CHECKING:

    class _Thresholds(msgspec.Struct, kw_only=True):
        threshold: float | None = None
else:
    _Thresholds = msgspec.defstruct(
        "_Thresholds", [(metric.setting, float | None, None) for metric in ALL_METRICS], kw_only=True
    )


class Rules(_Thresholds, kw_only=True):
    """The settings that decide verdicts and failure, with a threshold for each metric. None means: not set here."""

    fail_on: list[Failure] | None = None
    moved_code: MovedCode | None = None

    def threshold_of(self, metric: MetricSpec) -> float | None:
        threshold: float | None = getattr(self, metric.setting)
        return threshold


class Override(Rules, kw_only=True):
    runner: str = "*"
    cases: str = "*"


class Columns(msgspec.Struct, frozen=True):
    """Of a CSV table."""

    key: Annotated[list[str], msgspec.Meta(min_length=1)]
    value: str
    unit: str | None = None


class Layout(msgspec.Struct, frozen=True):
    """What another tool's output does not say of itself."""

    format: str | None = None
    csv: Columns | None = None
    better: Better | None = None


class Command(Layout, kw_only=True, frozen=True):
    """A benchmark program."""

    name: Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9][\w-]{0,99}\Z")]
    run: str
    output: str | None = None  # the file that it writes; None for its standard output


class Affects(msgspec.Struct):
    sources: list[str]
    benchmarks: list[str] = []
    accuracy: list[str] = []


class Helper(msgspec.Struct, frozen=True):
    """A project's own function that times a callable."""

    function: str  # package.module:function, or package.module:Class.method
    unit: Literal["s", "ms", "us", "ns"] | None = None  # of what it returns
    returns: Literal["time", "times", "time_and_result"] = "time"

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[\w-]+(\.[\w-]+)*:\w+(\.\w+)?", self.function):
            raise ValueError(f"write the helper {self.function!r} as package.module:function")
        if self.returns != "time" and self.unit is None:
            raise ValueError(f"the helper {self.function} has `returns`, and so needs `unit`")


class Config(Rules, kw_only=True):
    benchmarks: list[str] | None = None  # None: wherever the `perf` fixture is used
    benchmark_args: list[str] = []
    accuracy: list[str] = []
    accuracy_args: list[str] = []
    build: str | None = None
    environment: str | bool | None = None  # a command that installs a side's dependencies; False for none
    env: dict[str, str] = {}
    python_path: list[str] = []
    external: list[str] = []
    machine: Annotated[str, msgspec.Meta(pattern=MACHINE_NAME)] | None = None
    gpu_timer: Literal["auto", "events", "neutral"] = "auto"
    budget: Seconds | None = None
    timeout: Seconds = 300
    build_timeout: Seconds = 3600
    overrides: list[Override] = []
    commands: list[Command] = []
    affected: list[Affects] | Literal["auto"] = []
    data: list[str] = []
    build_cache: str | bool | None = None  # a folder; False for none; else the usual one
    csv: Columns | None = None
    better: Better | None = None
    baselines: str = BASELINES
    scripts: list[str] = []  # each a path or a glob, and its arguments; AUTO; or `!` and a glob to leave out
    helpers: list[Helper] = []
    references: list[str] = []
    asv: str | bool | None = None  # the path of its configuration; False for none; else it is looked for
    unprobed: list[str] = []  # patterns of case ids
    neighbours: list[str] | bool = True  # patterns of the cases that get none

    def __post_init__(self) -> None:
        if len({command.name for command in self.commands}) < len(self.commands):
            raise ValueError("two `commands` have the same name")

    @property
    def steps(self) -> dict[str, str]:
        """The commands that prepare a side, in order, by their keys."""
        commands = {"environment": self.environment, "build": self.build}
        return {key: command for key, command in commands.items() if command and isinstance(command, str)}

    @property
    def follows_pins(self) -> bool:
        return self.environment is not False and "environment" not in self.steps

    @property
    def without_neighbours(self) -> list[str]:
        """Patterns of case ids."""
        return self.neighbours if isinstance(self.neighbours, list) else [] if self.neighbours else ["*"]

    @property
    def rules(self) -> list[Affects]:
        return [] if self.affected == "auto" else self.affected


_MOST_VALUES = 100_000
_SECTIONS: dict[str, type[msgspec.Struct]] = {"overrides": Override, "commands": Command, "affected": Affects}


class _Loader(yaml.SafeLoader):
    """Refuses repeated keys, of which YAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"`{key.value}` is set twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)

    def construct_document(self, node: yaml.Node) -> Any:
        """A few nested aliases can stand for billions of values."""
        waiting, count = [node], 0
        while waiting:
            count += 1
            if count > _MOST_VALUES:
                raise yaml.MarkedYAMLError(problem=f"with its aliases it has more than {_MOST_VALUES:,} values")
            match waiting.pop():
                case yaml.SequenceNode(value=items):
                    waiting += items
                case yaml.MappingNode(value=pairs):
                    waiting += [part for pair in pairs for part in pair]
        return super().construct_document(node)


def read_config(root: Path) -> Config:
    path = root / CONFIG_FILE
    if not path.exists() and path.with_suffix(".yaml").exists():
        raise PerfgateError(f"perfgate does not read .github/perfgate.yaml; rename it to {CONFIG_FILE}")
    return parse_config(read_text(path), CONFIG_FILE) if path.exists() else Config()


def parse_config(text: str, name: str) -> Config:
    try:
        data = yaml.load(text, _Loader)
        return msgspec.convert(_normalised({} if data is None else data, Config), Config)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise PerfgateError(f"{name}{line}: {error.problem}; correct the YAML") from None
    except (yaml.YAMLError, msgspec.ValidationError, ValueError, RecursionError) as error:
        raise PerfgateError(f"{name}: {str(error).replace('`$.', '`')} (see docs/configuration.md)") from None


def _normalised(data: object, kind: type[msgspec.Struct]) -> dict[str, Any]:
    if not isinstance(data, dict):
        raise ValueError(f"expected `key: value` lines, not {data!r}")
    settings = {}
    for key, value in data.items():
        if key not in kind.__struct_fields__:
            nearest = difflib.get_close_matches(str(key), kind.__struct_fields__, n=1, cutoff=0)[0]
            raise ValueError(f"unknown key `{key}`; did you mean `{nearest}`?")
        try:
            if value is not None:
                settings[key] = _normalised_value(key, value)
        except ValueError as error:
            raise ValueError(f"`{key}`: {error}") from None
    return settings


def _normalised_value(key: str, value: Any) -> Any:
    if key.endswith("threshold"):
        return parse_percent(value)
    if key.endswith("_args") and isinstance(value, str):
        return shlex.split(value)
    if key.endswith("_args") and isinstance(value, list):
        return [str(item) if isinstance(item, int | float) else item for item in value]
    if key in ("benchmarks", "accuracy", "python_path", "data", "sources") and isinstance(value, str | list):
        return [_inside(path) for path in ([value] if isinstance(value, str) else value)]
    if key in ("external", "fail_on", "key", "references", "unprobed", "neighbours") and isinstance(value, str):
        return [value]
    if key == "scripts" and isinstance(value, str | list):
        return [_script(entry) for entry in ([value] if isinstance(value, str) else value)]
    if key == "helpers":
        entries = value if isinstance(value, list) else [value]
        return [{"function": entry} if isinstance(entry, str) else _normalised(entry, Helper) for entry in entries]
    if key in ("asv", "baselines") and isinstance(value, str):
        return _inside(value)
    if key == "env" and isinstance(value, dict):
        return {name: _variable(name, item) for name, item in value.items()}
    if key == "affected" and value != "auto" and not isinstance(value, list):
        raise ValueError(f"write `auto` or a list of rules, not {value!r}")
    if key in _SECTIONS and isinstance(value, list):
        return [_normalised(item, _SECTIONS[key]) for item in value]
    if key == "csv":
        return _normalised(value, Columns)
    return value


def _inside(path: object) -> str:
    if not isinstance(path, str) or not path or path.startswith("/") or posixpath.normpath(path).startswith(".."):
        raise ValueError(f"{path!r} is not a path inside the repository; give it relative to the root")
    file, separator, rest = path.partition("::")
    return posixpath.normpath(file) + separator + rest


def _script(entry: object) -> str:
    if entry == AUTO:
        return AUTO
    if isinstance(entry, str) and entry.startswith("!"):
        return f"!{_inside(entry[1:])}"
    path, *arguments = (shlex.split(entry) if isinstance(entry, str) else None) or [""]
    if not path.endswith((".py", "*")):
        raise ValueError(f"{entry!r} does not begin with a Python file or a glob, as `bench/*.py --size small` does")
    return shlex.join([_inside(path), *arguments])


def _variable(name: object, value: object) -> str:
    if not re.fullmatch(r"[^=\0]+", str(name)):
        raise ValueError(f"{name!r} is not a variable name")
    if isinstance(value, bool) or not isinstance(value, str | int) or "\0" in str(value):
        raise ValueError(f"YAML reads the value of {name} as {value!r}; put it in quotes")
    return str(value)
