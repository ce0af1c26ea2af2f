"""What one side has in place of the shared environment's packages and variables."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Wishes:
    """What the caller asks for a side, beyond what its files pin."""

    requirements: tuple[str, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.requirements or self.variables)


@dataclass(frozen=True)
class Overlay:
    folders: tuple[str, ...] = ()  # for the import path, behind the side's own code
    versions: Mapping[str, str] = field(default_factory=dict)  # of the packages in them
    requirements: Mapping[str, str] = field(default_factory=dict)  # by package, what gives this very release
    modules: frozenset[str] = frozenset()  # top-level
    replaced: tuple[str, ...] = ()  # files of the shared environment that must not be loaded beside them
    variables: Mapping[str, str] = field(default_factory=dict)
    failure: str | None = None  # follows the side's name

    @property
    def identity(self) -> tuple[object, ...]:
        """Equal for sides that have the same packages and variables, in this check or another."""
        return tuple(sorted(self.requirements.items())), tuple(sorted(self.variables.items())), self.folders[:1]

    @property
    def compiles_apart(self) -> bool:
        """Whether the same kernel may get other machine code here, or other timings from its tuner."""
        return bool(self.variables) or not self.modules.isdisjoint(("triton", "jaxlib", "nvidia"))
