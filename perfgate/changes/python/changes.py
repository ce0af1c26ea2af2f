"""Which of a record's tests would run other code in another tree. Whatever is in doubt counts as a change."""

from __future__ import annotations

import ast
import functools
import os
from collections.abc import Container
from pathlib import PurePosixPath

from perfgate.changes.gpu.edits import edited_kernels, may_launch, unplaced
from perfgate.changes.python.edits import ConcernsAll, changed_parts
from perfgate.changes.python.files import CODE, GENERATED, Files
from perfgate.changes.python.modules import EFFECTS, parse
from perfgate.changes.python.program import Part, Program
from perfgate.changes.python.record import Record, gpu_library_at
from perfgate.common.file_kinds import is_compiled_source, is_document, is_library, is_test_file, suite_folder
from perfgate.host.trees import Tree, differing_names
from perfgate.model import baseline


class Changes:
    """`tree` is built. For the libraries that are `followed`, the caller sees to who runs their edited functions."""

    def __init__(self, record: Record, tree: Tree, followed: Container[str] = ()) -> None:
        self._record, self._tree, self._files = record, tree, Files(tree)
        self._program = Program(record.sources, record.modules, record.inspected)
        self._differing = differing_names(record.snapshot, tree.files)
        self._edited = {
            name: source
            for name, old in sorted(record.sources.items())
            if not name.startswith(GENERATED) and (source := self._files.read(name)) != old
        }
        self._parts: set[Part] = set()
        self._reach = functools.cache(self._reach_of)  # a test's parameters mostly run the same functions
        self._kernels: set[str] = set()  # in CUDA C++, that are edited
        self._rebuilt = False  # some library differs, if only in its layout
        self.doubt = self._of_other_files(followed) or self._of_sources()  # why all tests count as changed

    def affects(self, test: str) -> bool:
        record = self._record
        if self.doubt or test not in record.tests or may_launch(self._kernels, record.launched.get(test)):
            return True
        if test in record.unseen:
            return not self.is_cosmetic
        if not self._parts:
            return False
        parts = self._reach(frozenset(record.tests[test]))
        return not self._parts.isdisjoint(parts) or any((file, EFFECTS) in self._parts for file, _ in parts)

    def affects_only_kernels(self, test: str) -> bool:
        """Whether all that has changed for the test lies in the bodies of Triton kernels."""
        record = self._record
        if self.doubt or self._rebuilt or test not in record.tests or test in record.unseen:
            return False
        parts = self._reach(frozenset(record.tests[test]))
        files = {file for file, _ in parts}
        changed = [part for part in self._parts if part in parts or (part[1] == EFFECTS and part[0] in files)]
        return all(self._program.module(file).is_a_triton_kernel(name) for file, name in changed)

    def has_unplaced_edit(self, test: str) -> bool:
        """Whether some edited code is named by no test, and has been reached by none, with this one the latest."""
        self._unplaced -= self._reach(frozenset(self._record.tests[test]))
        return bool(self._unplaced)

    @functools.cached_property
    def _unplaced(self) -> set[Part]:
        record = self._record
        files = record.test_files & record.sources.keys()
        named = self._reach(frozenset((file, part) for file in files for part in self._program.module(file).parts))
        unloaded = (name for name in self._differing if name.endswith(".py") and CODE + name not in record.sources)
        return (self._parts - named) | {(name, "") for name in unloaded if not _is_a_test_file(name)}

    @functools.cached_property
    def is_cosmetic(self) -> bool:
        """Nothing differs but documents, and the comments and layout of files that were loaded."""
        if self.doubt or self._rebuilt:
            return False
        if not all(CODE + name in self._edited or is_inert(name, self._tree) for name in self._differing):
            return False
        return all(has_the_same_syntax(self._record.sources[name], new) for name, new in self._edited.items())

    def _reach_of(self, called: frozenset[Part]) -> set[Part]:
        """With all that ran, in any test, under a function that may have kept its result for this one."""
        parts = self._program.reach(called, with_callees=True)
        while kept := set().union(*(beneath for keeper, beneath in self._record.kept_by if keeper in parts)) - parts:
            parts = self._program.reach(parts | kept, with_callees=True)
        return parts

    def _of_other_files(self, followed: Container[str]) -> str:
        for name, digest in sorted(self._record.others.items()):
            if self._files.digest(name) != digest:
                if not is_library(name):
                    return f"{_shown(name)} has changed, and is read when the tests run"
                if not (name in followed or self._differs_only_in_kernels(name)):
                    return f"the machine code of {_shown(name)} has changed"
                self._rebuilt = True
        if lone := unplaced(self._kernels, self._record.launched.values()):
            return f"the kernel `{min(lone)}` has changed, and no case was seen to launch it"
        if made := sorted(self._record.made ^ self._tree.made):
            return f"the build makes other files, as {_shown(made[0])}"
        unknown = (name for name in self._differing if not self._is_accounted_for(name))
        return next((f"the records cannot show what {name} affects" for name in unknown), "")

    def _differs_only_in_kernels(self, library: str) -> bool:
        old = self._record.gpu_libraries.get(library)
        if not (old and (new := gpu_library_at(self._files.path_of(library))) and new.host == old.host):
            return False
        self._kernels |= edited_kernels(old.kernels, new.kernels)
        return True

    def _is_accounted_for(self, name: str) -> bool:
        """Either it was loaded or read, or all that it could change was."""
        record, tree = self._record, self._tree
        if CODE + name in record.sources or CODE + name in record.others or is_inert(name, tree):
            return True
        if name.endswith((".py", ".pyi")):  # code may look for a file, and load only what it finds
            return (name in record.snapshot and name in tree.files) or _is_a_test_file(name)
        is_built = bool(tree.config.build or tree.built_elsewhere) and any(map(is_library, record.others))
        return is_compiled_source(name) and is_built and not record.compiles

    def _of_sources(self) -> str:
        record = self._record
        for name, source in self._edited.items():
            if source is None and name not in record.test_files:
                return f"{_shown(name)} is gone"
            try:
                self._parts |= {(name, part) for part in changed_parts(record, self._program, name, source or b"")}
            except ConcernsAll as edit:
                return f"{_shown(name)} {edit}"
            except (SyntaxError, RecursionError):
                return f"{_shown(name)} cannot be followed as Python"
        if not self._parts:
            return ""
        effects = {(name, EFFECTS) for name in record.sources if name not in record.test_files}
        try:
            # All that an import calls is in the trace, since nothing ran before it.
            shared = self._program.reach(record.shared | effects, with_callees=False)
            for name in record.test_files & record.sources.keys():
                self._program.module(name)
        except SyntaxError:
            return "a file that the tests load cannot be followed as Python"
        for name, part in sorted(self._parts & shared):
            what = f"`{part.removesuffix('()')}` in {_shown(name)}" if part else _shown(name)
            return f"{what} has changed what runs on import, or for all tests"
        return ""


def _is_a_test_file(name: str) -> bool:
    last = os.path.basename(name)
    return is_test_file(last) and (last.startswith("test_") or suite_folder(name) is not None)


def is_inert(name: str, tree: Tree) -> bool:
    """Of a repository's file that no test has read."""
    is_the_gates = baseline.is_the_gates(PurePosixPath(name), tree.config.baselines)
    return is_document(name) or is_the_gates or name in tree.pin_files


def has_the_same_syntax(one: bytes | None, other: bytes | None) -> bool:
    try:
        return one is not None and other is not None and ast.dump(parse(one)) == ast.dump(parse(other))
    except (SyntaxError, RecursionError, ValueError):
        return False


def _shown(name: str) -> str:
    return name.partition("/")[2]
