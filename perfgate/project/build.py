"""Running the `environment` and `build` commands on a side."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Mapping

from perfgate.host import process
from perfgate.host.leftovers import walk
from perfgate.host.scratch import Scratch
from perfgate.host.trees import Tree
from perfgate.model.config import CONFIG_FILE


def build(tree: Tree, env: Mapping[str, str], scratch: Scratch) -> str | None:
    """Build the tree and record how long that took. Returns what went wrong, if anything."""
    for key, command in tree.config.steps.items():
        started = time.perf_counter()
        if failure := _run(key, command, tree, env, scratch):
            return failure
        tree.build_seconds = time.perf_counter() - started if key == "build" else None
    return None


def _run(key: str, command: str, tree: Tree, env: Mapping[str, str], scratch: Scratch) -> str | None:
    timeout = tree.config.build_timeout
    with contextlib.closing(process.Log(scratch.fresh("logs"))) as log:
        status = process.run(["bash", "-e", "-o", "pipefail", "-c", command], tree.root, env, log, timeout)
        if status == 0:
            return None
        what = f"ran past `build_timeout` ({timeout:g} s)" if status is None else process.describe_exit(status)
        return scratch.readable(
            f"{'does not build' if key == 'build' else 'cannot have its packages'}: `{command.strip()}` {what}. "
            f"Fix the code or `{key}` in {CONFIG_FILE}; it runs in a copy without .git, "
            "and without ignored files but those of `data`.\n"
            f"{log.tail(25)}"
        ).strip()


def files_made(tree: Tree) -> frozenset[str]:
    """Without the compiler's intermediate ones, whose names may hold the tree's own path."""
    folders = {"code": tree.root, "site": tree.site}
    return frozenset(
        f"{prefix}/{name}"
        for prefix, folder in folders.items()
        for name, entry in walk(folder)
        if not (entry.is_dir() or name.endswith((".o", ".d")) or (prefix == "code" and name in tree.files))
    )
