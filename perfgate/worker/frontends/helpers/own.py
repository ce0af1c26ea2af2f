"""The helpers that a project names in its configuration."""

from __future__ import annotations

from collections.abc import Sequence
from types import ModuleType

from perfgate.wire.protocol import OwnHelper
from perfgate.worker.frontends.helpers.calls import Form
from perfgate.worker.frontends.helpers.libraries import Take, take_over
from perfgate.worker.process.import_hooks import when_imported


class OwnHelpers:
    """A module is known by the end of its path, since scripts import their neighbours by shorter names."""

    def __init__(self, helpers: Sequence[OwnHelper], take: Take) -> None:
        self.found: set[str] = set()
        self.names = {helper.function.partition(":")[2].partition(".")[0] for helper in helpers}  # as modules bind them
        self._helpers, self._take = helpers, take

    def watch_imports(self) -> None:
        paths = [helper.function.partition(":")[0].split(".") for helper in self._helpers]
        for name in {".".join(path[start:]) for path in paths for start in range(len(path))}:
            when_imported(name, self.adopt)

    def adopt(self, module: ModuleType) -> None:
        """Take over those that the module has defined so far."""
        place = str(vars(module).get("__file__")).removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        for helper in self._helpers:
            name, _, path = helper.function.partition(":")
            form = Form(helper.unit, helper.returns)
            if (module.__name__ == name or place.endswith(f".{name}")) and take_over(module, path, form, self._take):
                self.found.add(helper.function)
