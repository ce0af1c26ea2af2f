"""Running the `build` command on a side."""

from __future__ import annotations

import contextlib
import time

from perfgate.measure import process
from perfgate.measure.runtime import Runtime
from perfgate.measure.trees import Tree
from perfgate.model.config import CONFIG_FILE


def build(runtime: Runtime, tree: Tree) -> str | None:
    """Build the tree and record how long that took. Returns what went wrong, if anything."""
    command, timeout = tree.config.build, tree.config.build_timeout
    if not command:
        return None
    with contextlib.closing(process.Log(runtime.scratch.fresh("logs"))) as log:
        started = time.perf_counter()
        shell = ["bash", "-e", "-o", "pipefail", "-c", command]
        status = process.run(shell, tree.root, runtime.environment(tree), log, timeout)
        if status == 0:
            tree.build_seconds = time.perf_counter() - started
            return None
        what = f"ran past `build_timeout` ({timeout:g} s)" if status is None else process.describe_exit(status)
        return runtime.readable(
            f"does not build: `{command.strip()}` {what}. "
            f"Fix the code or `build` in {CONFIG_FILE}; it runs in a copy without .git and without ignored files.\n"
            f"{log.tail(25)}"
        ).strip()
