"""Which parts of a Python file an edit has changed."""

from __future__ import annotations

import ast
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass

from perfgate.traces.modules import EFFECTS, Module, is_function
from perfgate.traces.program import Program
from perfgate.traces.record import Record
from perfgate.traces.syntax import form_of

_TEST = re.compile(r"(test|time|timeraw|track|mem|peakmem)(_|$)|Test|Time")


@dataclass
class Edit:
    record: Record
    program: Program
    file: str
    new: Module

    def changed_parts(self) -> set[str]:
        """What may have reached other code by no name at all counts as an effect of importing the file."""
        old, new = self.program.module(self.file), self.new
        changed = set()
        for name in old.parts.keys() | new.parts.keys():
            annotated = (self.file, name) in self.record.inspected
            if old.form(name, annotated) != new.form(name, annotated):
                changed.add(name)
        # No import leads to a file that `exec` ran, or whose module's name another file has taken.
        is_nameless = self.file not in self.record.modules.values() and self.file not in self.record.test_files
        if any(is_nameless or self._may_act_unnamed(old, name) for name in changed if name != EFFECTS):
            changed.add(EFFECTS)
        return changed

    def _may_act_unnamed(self, old: Module, part: str) -> bool:
        name, new = part.removesuffix("()"), self.new
        if "." in name:  # a method is its class's affair
            return False
        if name in old.imports or name in new.imports:
            return self._loads_other_modules(old, name)
        holds_tests = self.file in self.record.test_files or os.path.basename(self.file) == "conftest.py"
        if holds_tests and _TEST.match(name):
            return False
        if name not in old.words | new.words:
            if list(map(form_of, old.head(name))) != list(map(form_of, new.head(name))):  # it may register itself
                return True
            if not is_function(part) and (holds_tests or name.startswith("__")):  # Python or pytest looks for it
                return True
        is_traced = f"{name}()" in old.parts and (self.file, f"{name}()") not in self.record.inspected
        return part in old.parts and not is_traced and not self.program.is_named(name)

    def _loads_other_modules(self, old: Module, name: str) -> bool:
        """It imports one that was not loaded, or drops an import that may have been there for its effects."""
        before, after = set(self._modules(old, name)), set(self._modules(self.new, name))
        if not all(map(self._was_loaded, after - before)):
            return True
        still = {module for bound in self.new.imports for module in self._modules(self.new, bound)}
        return name not in old.words and not all(map(_is_standard, before - still))

    def _modules(self, module: Module, name: str) -> Iterator[str]:
        for statement in module.imports.get(name, ()):
            yield (origin := self.program.imported_by(self.file, statement))
            inner = f"{origin}.{statement.names[0].name}"
            if isinstance(statement, ast.ImportFrom) and self._is_a_module(inner):
                yield inner

    def _is_a_module(self, name: str) -> bool:
        """Of the project's, loaded or not."""
        path = name.replace(".", "/")
        files = (f"/{file}" for file in self.record.snapshot)
        return name in self.record.modules or any(f.endswith((f"/{path}.py", f"/{path}/__init__.py")) for f in files)

    def _was_loaded(self, module: str) -> bool:
        top = module.partition(".")[0]
        if any(name.partition(".")[0] == top for name in self.record.modules):
            return module in self.record.modules
        return top in self.record.packages or _is_standard(module)


def _is_standard(module: str) -> bool:
    return module.partition(".")[0] in sys.stdlib_module_names
