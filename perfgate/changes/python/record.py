"""What each test of one tree ran, with enough of that tree to tell what another has changed."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

import msgspec

from perfgate.changes.cpu.edits import host_digest
from perfgate.changes.cpu.library import Library, Unreadable
from perfgate.changes.gpu.edits import digests_by_name
from perfgate.changes.python.effects import may_keep_results
from perfgate.changes.python.files import CODE, GENERATED, Files
from perfgate.changes.python.modules import EFFECTS
from perfgate.changes.python.program import Part, module_of
from perfgate.common.file_kinds import is_library, suite_folder
from perfgate.host.trees import Tree
from perfgate.model import case_id
from perfgate.model.evidence import SurveyedCase
from perfgate.model.trace import ALL_TESTS, Places, Trace

_MOST_SOURCE_BYTES = 32 << 20  # more is a side's own copy of torch, and takes too long to follow


class GpuLibrary(msgspec.Struct):
    host: bytes  # a digest of all but its kernels
    kernels: dict[str, str]  # a digest of each


def gpu_library_at(path: Path) -> GpuLibrary | None:
    """None if it has no CUDA C++ kernels, or they cannot be told from the rest."""
    with contextlib.suppress(Unreadable):
        if (kernels := digests_by_name(str(path))) and (host := host_digest(Library(str(path)))):
            return GpuLibrary(host, kernels)
    return None


class Record(msgspec.Struct, kw_only=True, dict=True):
    """Files are named as in `Files`."""

    snapshot: dict[str, bytes]  # as `Tree.files`
    sources: dict[str, bytes]  # the Python files that were loaded
    others: dict[str, bytes]  # a digest of each library that was loaded, and of each file that was read
    made: frozenset[str]  # as `Tree.made`
    compiles: bool  # libraries were made as the tests ran
    modules: dict[str, str]
    packages: set[str]
    inspected: set[Part]
    shared: set[Part]  # what ran for all tests
    tests: dict[str, set[Part]]
    kept_by: list[tuple[Part, set[Part]]]  # each function that may keep results, with all that ran under it
    unseen: set[str]  # tests that may have run more
    listed: list[str] = []  # all the tests that `selection` selects
    selection: str | None = None
    gpu_libraries: dict[str, GpuLibrary] = {}  # of `others`
    launched: dict[str, set[str]] = {}  # the kernels of each test, where all of its cases' were seen

    @functools.cached_property
    def test_files(self) -> set[str]:
        return {CODE + case_id.module_of(test) for test in [*self.tests, *self.listed]}


def record_of(tree: Tree, trace: Trace, tests: Collection[str], loaded: Iterable[str]) -> Record | None:
    """`tests` ran to their ends, and `loaded` are the tree's files that they loaded. None if it cannot be followed."""
    files = Files(tree)

    def names_of(paths: Iterable[str]) -> set[str]:
        return {name for name in map(files.name_of, paths) if name and files.path_of(name).is_file()}

    places = set().union(trace.inspected, *trace.called.values())
    code = names_of({*loaded, *trace.modules.values(), *(path for path, _ in places)})
    code |= names_of(str(tree.root / case_id.module_of(test)) for test in tests)
    sources = {name: files.read(name) or b"" for name in code if name.endswith(".py")}
    if sum(map(len, sources.values())) > _MOST_SOURCE_BYTES:
        return None

    parts_at = functools.cache(functools.partial(_parts_at, files, sources))

    def parts(found: Places) -> set[Part]:
        return {part for place in found for part in parts_at(*place)}

    def keepers_at(path: str, line: int) -> Iterator[Part]:
        for name, part in parts_at(path, line):
            is_a_harness = name.startswith(CODE) and suite_folder(name.removeprefix(CODE)) is not None
            if any(may_keep_results(function, is_a_harness) for function in module_of(sources[name]).parts[part]):
                yield name, part

    others = (code | names_of(trace.read)) - sources.keys()
    traced = [test for test in tests if test in trace.called and test not in trace.lost]
    try:
        return Record(
            snapshot=tree.files,
            sources=sources,
            others={name: files.digest(name) for name in others if not name.startswith(GENERATED)},
            made=tree.made,
            compiles=any(name.startswith(GENERATED) and is_library(name) for name in others),
            modules={module: name for module, path in trace.modules.items() if (name := files.name_of(path))},
            packages=trace.packages,
            inspected=parts(trace.inspected),
            shared=parts(trace.called.get(ALL_TESTS, set())),
            tests={test: parts(trace.called[test]) | _own_parts(test, sources) for test in traced},
            kept_by=[(part, parts(under)) for place, under in trace.beneath.items() for part in keepers_at(*place)],
            unseen=set(traced) if ALL_TESTS in trace.unseen else trace.unseen.intersection(traced),
        )
    except SyntaxError:  # the benchmarks' Python may be newer than this one
        return None


def with_kernels(record: Record, tree: Tree, cases: Iterable[SurveyedCase]) -> Record:
    """For a later check, which will not have this tree's libraries."""
    libraries = {name: gpu_library_at(Files(tree).path_of(name)) for name in record.others if is_library(name)}
    launched, unseen = dict[str, set[str]](), set[str]()
    for found in cases:
        launched.setdefault(found.test, set()).update(found.kernels or ())
        unseen.update([found.test] if found.kernels is None else [])
    return msgspec.structs.replace(
        record,
        gpu_libraries={name: library for name, library in libraries.items() if library},
        launched={test: kernels for test, kernels in launched.items() if test not in unseen},
    )


def add_test(record: Record, tree: Tree, trace: Trace, test: str) -> None:
    """As far as it has run, and as far as it has kept to the files that the record has."""
    files = Files(tree)
    called = {part for place in trace.called[test] for part in _parts_at(files, record.sources, *place)}
    record.tests[test] = called | _own_parts(test, record.sources)
    if not trace.unseen.isdisjoint([test, ALL_TESTS]):
        record.unseen.add(test)


def _parts_at(files: Files, sources: Mapping[str, bytes], path: str, line: int) -> list[Part]:
    name = files.name_of(path)
    return [(name, part) for part in module_of(sources[name]).parts_at(line)] if name and name in sources else []


def _own_parts(test: str, sources: Collection[str]) -> set[Part]:
    """One that is skipped is never called."""
    file, _, name = test.partition("[")[0].partition("::")
    return {(CODE + file, part) for part in (EFFECTS, f"{name.replace('::', '.')}()") if CODE + file in sources}


def with_earlier(record: Record, earlier: Record, tests: Collection[str], tree: Tree) -> Record:
    """With those of the earlier record's `tests` that it lacks. They must run the same code in `tree`, which is its."""
    kept = {test: earlier.tests[test] for test in tests if test not in record.tests}
    if not kept:
        return record
    files, used = Files(tree), {file for parts in kept.values() for file, _ in parts}
    generated = {
        name: source for name, source in earlier.sources.items() if name.startswith(GENERATED) and name in used
    }
    current = {name: files.read(name) for name in earlier.sources if not name.startswith(GENERATED)}
    sources = generated | {name: source for name, source in current.items() if source is not None} | record.sources
    kept_by: dict[Part, set[Part]] = {}
    for keeper, beneath in [*earlier.kept_by, *record.kept_by]:
        kept_by.setdefault(keeper, set()).update(part for part in beneath if part[0] in sources)
    return msgspec.structs.replace(
        record,
        sources=sources,
        others=earlier.others | record.others,
        compiles=earlier.compiles or record.compiles,
        modules={module: name for module, name in earlier.modules.items() if not name.startswith(GENERATED)}
        | record.modules,
        packages=earlier.packages | record.packages,
        inspected={part for part in earlier.inspected if part[0] in sources} | record.inspected,
        shared={part for part in earlier.shared if part[0] in sources} | record.shared,
        tests=kept | record.tests,
        kept_by=list(kept_by.items()),
        unseen=earlier.unseen.intersection(kept) | record.unseen,
        gpu_libraries=earlier.gpu_libraries | record.gpu_libraries,
        launched={test: earlier.launched[test] for test in kept.keys() & earlier.launched.keys()} | record.launched,
    )
