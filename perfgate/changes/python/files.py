"""A built tree's files, by names that all trees share: `code/…` for the repository's, `site/…` and `cache/…`."""

from __future__ import annotations

import hashlib
import os
from pathlib import Path

from perfgate.changes.cpu.edits import loaded_bytes
from perfgate.host.trees import Tree, is_machine_code

CODE, SITE, GENERATED = "code/", "site/", "cache/"


class Files:
    def __init__(self, tree: Tree) -> None:
        self._folders = {CODE: tree.root, SITE: tree.site, GENERATED: tree.cache}
        self._own_paths = {os.fsencode(tree.folder), os.fsencode(tree.built_in)}
        self._scratch = tree.folder.parent

    def name_of(self, path: str) -> str | None:
        for prefix, folder in self._folders.items():
            if (normal := os.path.normpath(path)).startswith(f"{folder}/"):
                return prefix + normal.removeprefix(f"{folder}/")
        return None

    def path_of(self, name: str) -> Path:
        prefix, _, rest = name.partition("/")
        return self._folders[f"{prefix}/"] / rest

    def read(self, name: str) -> bytes | None:
        """Without the tree's own path, which a build may have written into it."""
        path = self.path_of(name)
        return self._without_paths(path.read_bytes()) if path.is_file() else None

    def digest(self, name: str) -> bytes:
        """Empty if there is no such file."""
        path = self.path_of(name)
        if not path.is_file():
            return b""
        if not path.resolve().is_relative_to(self._scratch):  # `data`, which may be large
            return f"{path.stat().st_size} {path.stat().st_mtime_ns}".encode()
        content = loaded_bytes(str(path)) if is_machine_code(path) else path.read_bytes()
        return hashlib.blake2b(self._without_paths(content), digest_size=16).digest()

    def _without_paths(self, content: bytes) -> bytes:
        for path in self._own_paths:
            content = content.replace(path, b"")
        return content
