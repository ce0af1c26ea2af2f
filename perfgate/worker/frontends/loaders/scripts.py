"""Benchmark scripts. Each is one test, which runs it as `python FILE ARGUMENTS` would."""

from __future__ import annotations

import ast
import contextlib
import itertools
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

from perfgate.wire.protocol import Harness
from perfgate.worker.benchmark import BenchmarkError
from perfgate.worker.frontends.helpers.rewriting import rewrite_loops
from perfgate.worker.frontends.helpers.takeover import Takeover
from perfgate.worker.frontends.loaders import Loader
from perfgate.worker.frontends.loaders.script_folders import working_folder

_ADOPT = "__perfgate_adopt__"


class Scripts(Loader):
    def __init__(self, harness: Harness, takeover: Takeover) -> None:
        self.commands, self.takeover = harness.scripts, takeover
        for name in harness.withheld:
            os.environ.pop(name, None)

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makemodule(self, module_path: Path, parent: pytest.Collector) -> pytest.File:
        return ScriptFile.from_parent(parent, path=module_path, loader=self)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """The first script's imports show what a parent can import for all, and both sides do them at once."""
        if session.items and isinstance(first := session.items[0], Script):
            with contextlib.suppress(Exception, SystemExit):  # running it will meet that again
                first.import_libraries()


class ScriptFile(pytest.File):
    def __init__(self, *, loader: Scripts, **node: Any) -> None:
        super().__init__(**node)
        self._loader = loader

    def collect(self) -> Iterator[pytest.Item]:
        for test, (file, *arguments) in self._loader.commands.items():
            if self.config.rootpath / file == self.path:
                name = test.partition("::")[2]
                yield Script.from_parent(self, name=name, arguments=arguments, takeover=self._loader.takeover)


class Script(pytest.Item):
    def __init__(self, *, arguments: list[str], takeover: Takeover, **node: Any) -> None:
        super().__init__(**node)
        self._arguments, self._takeover = arguments, takeover

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name

    def import_libraries(self) -> None:
        """Only the imports with which it begins: later ones may depend on what it has set."""
        source, folder = self._read()
        source.body = list(itertools.takewhile(_is_preamble, source.body))
        self._execute(source, folder)

    def runtest(self) -> None:
        source, folder = self._read()
        rewrite_loops(source, self.path.read_text("utf-8", errors="replace"))
        source.body = [step for statement in source.body for step in self._with_adoption(statement)]
        try:
            self._execute(source, folder)
        except SystemExit as stop:
            if stop.code:
                remedy = "; give it its arguments under `scripts`" * (stop.code == 2)
                raise BenchmarkError(f"the script exited with {stop.code!r}{remedy}") from None

    def _read(self) -> tuple[ast.Module, Path]:
        """Its source, and the folder to start in. The configuration's arguments are written from the root."""
        source, root = ast.parse(self.path.read_bytes(), str(self.path)), self.config.rootpath
        return source, root if self._arguments else working_folder(source, self.path, root)

    def _with_adoption(self, statement: ast.stmt) -> list[ast.stmt]:
        """A helper that the script defines or imports is taken over before its next line can call it."""
        is_an_import = (
            isinstance(statement, ast.Import | ast.ImportFrom) and getattr(statement, "module", "") != "__future__"
        )
        if not is_an_import and getattr(statement, "name", None) not in self._takeover.own.names:
            return [statement]
        call = ast.copy_location(ast.Expr(ast.Call(ast.Name(_ADOPT, ast.Load()), [], [])), statement)
        return [statement, ast.fix_missing_locations(call)]

    def _execute(self, source: ast.Module, folder: Path) -> None:
        module, home = ModuleType("__main__"), self.path.parent
        package: list[str] = []
        if any(isinstance(node, ast.ImportFrom) and node.level for node in source.body):  # it is run with -m
            while (home / "__init__.py").exists() or not package:
                home, package = home.parent, [home.name, *package]
        vars(module).update(__file__=str(self.path), __package__=".".join(package) or None)
        vars(module).update({_ADOPT: lambda: self._takeover.adopt(module), **self._takeover.loops.names})
        sys.modules["__main__"], sys.argv = module, [str(self.path), *self._arguments]
        sys.path[:] = dict.fromkeys([sys.path[0], str(home), *sys.path])  # the worker's own folder stays in front
        os.chdir(folder)
        exec(compile(source, self.path, "exec", dont_inherit=True), vars(module))


def _is_preamble(statement: ast.stmt) -> bool:
    is_docstring = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return is_docstring or isinstance(statement, ast.Import | ast.ImportFrom)
