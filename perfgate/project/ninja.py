"""Each file's compile time, from the logs that ninja leaves."""

from __future__ import annotations

import re

from perfgate.host.trees import Tree
from perfgate.model.result import CompileTime

_SHOWN = 5
# Each is one measurement, taken while other files were compiling.
_LEAST_SECONDS, _LEAST_SHARE = 0.25, 0.1


def compile_time_changes(before: Tree, after: Tree) -> list[CompileTime]:
    old, new = _compile_times(before), _compile_times(after)
    changes = [(abs(new.get(file, 0) - old.get(file, 0)), file) for file in old | new] if old and new else []
    return [
        CompileTime(file, old.get(file), new.get(file))
        for change, file in sorted(changes, reverse=True)
        if change >= max(_LEAST_SECONDS, _LEAST_SHARE * old.get(file, 0))
    ][:_SHOWN]


def _compile_times(tree: Tree) -> dict[str, float]:
    """A row is start and end in milliseconds, a time stamp, the output and a hash. A later row replaces an earlier."""
    times = {}
    for log in sorted(tree.folder.rglob(".ninja_log")):
        rows = re.findall(r"^(\d+)\t(\d+)\t\d+\t([^\t]+)\t", log.read_text(errors="replace"), re.MULTILINE)
        for start, end, output in rows:
            times[output.replace(f"{tree.root}/", "").replace(str(tree.root), "")] = (
                max(int(end) - int(start), 0) / 1000
            )
    return times
