"""Past commits under the working tree's benchmarks, which are often younger than the code that they time."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from perfgate.common.file_kinds import is_test_file
from perfgate.host.trees import Tree, differing_files
from perfgate.model import case_id
from perfgate.pipeline.context import RunContext
from perfgate.project.configuration import benchmark_paths
from perfgate.project.discovery.harnesses import asv_files, asv_folders
from perfgate.project.discovery.suite import find_edits
from perfgate.project.inside import join_build_to_tests
from perfgate.project.snapshots import mix

# Old code meets today's libraries, and their warnings say nothing of its speed.
_NO_WARNINGS = ["-W", "ignore"]


class Unbuilt(Exception):
    """The message follows a commit's name."""


@dataclass
class CommitBuilder:
    context: RunContext
    working: Tree  # a snapshot, which is never built
    lends: bool = True  # False: each commit runs its own benchmarks

    def __post_init__(self) -> None:
        paths = list(map(case_id.module_of, self.context.selectors or benchmark_paths(self.working)))
        selected = [file for file in self.working.files if file.endswith(".py") and case_id.selected(paths, file)]
        suites = asv_folders(self.working)
        self._modules = [
            file
            for file in selected
            if file in paths or is_test_file(os.path.basename(file)) or case_id.selected(suites, file)
        ]
        self._uncommitted = self.context.repository.uncommitted()

    def built(self, commit: str, side: str) -> Tree:
        """By the commit's own `build`, and with its own files. Give it to `discard` after use."""
        tree = own = self.context.snapshot(commit, side)
        if failure := self.context.build(tree):
            discard(tree)
            raise Unbuilt(failure)
        if self.lends:
            tree = mix(self.context.scratch, own, self.working, self._lent_to(own))
            its_own = {key: getattr(own.config, key) for key in ("environment", "build", "python_path")}
            tree.config = replace(self.working.config, **its_own)
            join_build_to_tests(tree, self._modules)
        tree.config = replace(tree.config, benchmark_args=[*tree.config.benchmark_args, *_NO_WARNINGS])
        return tree

    def edited_benchmarks(self, one: str, other: str) -> list[str]:
        """Between two commits, among the files that it lends."""
        changed = self.context.repository.names("diff", "--name-only", one, other, "--")
        edits = find_edits(changed, self._modules, changed, (), self.working)
        return sorted({*edits.modules, *edits.helpers})

    def _lent_to(self, tree: Tree) -> Iterator[str]:
        differing = differing_files(tree, self.working)
        yield from find_edits(differing, self._modules, differing, asv_files(self.working), self.working).files
        # A benchmark that is not committed may have its data or its helpers anywhere.
        yield from (file for file in self._uncommitted if file in self.working.files and file not in tree.files)


def discard(tree: Tree) -> None:
    for folder in {tree.folder, tree.built_in}:
        shutil.rmtree(folder, ignore_errors=True)
