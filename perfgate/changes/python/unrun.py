"""The functions that a change has edited or added, and that nothing was seen to run."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from collections.abc import Collection, Iterator

from perfgate.changes.python.files import CODE, Files
from perfgate.changes.python.modules import Module, is_function
from perfgate.changes.python.program import Part, module_of
from perfgate.common.file_kinds import is_document, is_test_file, suite_folder
from perfgate.host.trees import Tree, differing_files
from perfgate.model.trace import Places, Trace

BACKWARD = re.compile("backward|bwd|vjp")
_ASIDE = ("examples", "example", "scripts", "tools", "docs", "doc", ".github", "dev")  # folders
_OF_THE_BUILD = ("setup.py", "conftest.py", "noxfile.py")


def changed_functions(before: Tree, after: Tree) -> list[Part]:
    """Each by its file in the repository. Tests, documents and tools are left out."""
    found = []
    for file in filter(_holds_code_under_test, differing_files(before, after)):
        with contextlib.suppress(SyntaxError):
            old, new = (module_of(Files(tree).read(CODE + file) or b"") for tree in (before, after))
            found += [(file, name) for name in filter(is_function, new.parts) if old.form(name) != new.form(name)]
    return found


def not_run(changed: Collection[Part], tree: Tree, trace: Trace, elsewhere: Places) -> list[Part]:
    """`elsewhere` ran outside the survey. A compiled function counts as run if one that ran has named it."""
    if trace.unseen:
        return []
    files = Files(tree)
    ran = set(_functions_at(files, set().union(elsewhere, *trace.called.values())))
    compiled = set(_functions_at(files, trace.inspected))
    knows_launches = any(module.is_a_triton_kernel(name) for module, name in ran)
    waiting = list(ran)
    while waiting:
        module, name = waiting.pop()
        words, is_a_kernel = module.mentions(name).words, module.is_a_triton_kernel(name)
        named = {(its, other) for its, other in compiled - ran if _last_name(other) in words}
        named = {one for one in named if is_a_kernel or not (knows_launches and one[0].is_a_triton_kernel(one[1]))}
        ran |= named
        waiting += named
    return [(file, name) for file, name in changed if (module_of(files.read(CODE + file) or b""), name) not in ran]


def tests_ahead_of(functions: Collection[Part], tree: Tree, trace: Trace) -> set[str]:
    """Those whose code has a backward pass that may lead to one of these, by the names that it uses."""
    files = Files(tree)
    by_name: dict[str, list[tuple[Module, str]]] = {}
    for source in (
        files.read(name) or b"" for name in map(files.name_of, trace.modules.values()) if name and name.endswith(".py")
    ):
        with contextlib.suppress(SyntaxError):
            for part in filter(is_function, module_of(source).parts):
                by_name.setdefault(_last_name(part), []).append((module_of(source), part))
    own = {(module_of(files.read(CODE + file) or b""), name) for file, name in functions}

    @functools.cache
    def leads_there(module: Module) -> bool:
        reached = [(module, part) for part in module.parts if is_function(part) and BACKWARD.search(part)]
        names = {"backward", "forward", "apply"}  # which every module has
        for its_module, part in reached:
            named = its_module.mentions(part).words - names
            names |= named
            reached += (one for name in named for one in by_name.get(name, ()))
        return not own.isdisjoint(reached)

    ran = {test: {module for module, _ in _functions_at(files, places)} for test, places in trace.called.items()}
    return {test for test, modules in ran.items() if any(map(leads_there, modules))}


def _last_name(function: str) -> str:
    return function[:-2].rpartition(".")[2]


def _functions_at(files: Files, places: Places) -> Iterator[tuple[Module, str]]:
    """A build's copy of a file has the same module, since that goes by the file's content."""
    modules: dict[str, Module] = {}
    for path, line in places:
        with contextlib.suppress(SyntaxError):
            if path not in modules:
                modules[path] = module_of(files.read(name) or b"" if (name := files.name_of(path)) else b"")
            yield from ((modules[path], part) for part in modules[path].parts_at(line) if is_function(part))


def _holds_code_under_test(file: str) -> bool:
    name = os.path.basename(file)
    is_aside = is_document(file) or suite_folder(file) or file.partition("/")[0] in _ASIDE or name in _OF_THE_BUILD
    return file.endswith(".py") and not (is_aside or is_test_file(name))
