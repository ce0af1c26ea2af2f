"""Where projects keep their benchmarks. The coordinator and the worker both go by this."""

from __future__ import annotations

import re
from pathlib import PurePosixPath

_SUITE_FOLDER = re.compile(r"(\w+[_-])?(tests?|testing|benches|benchmarks?)|bench|perf")

# A file that has none of these words calls no timing helper of a library's.
HELPER_WORDS = re.compile(
    r"do_bench\w*|bench_gpu_time\w*|benchmark_[cg]pu\w*|benchmarker|print_performance|(blocked|adaptive)_autorange"
)


def suite_folder(module: str) -> str | None:
    """The outermost folder above the module that is named as a test or benchmark folder."""
    folders = reversed(PurePosixPath(module).parents[:-1])
    return next((str(folder) for folder in folders if _SUITE_FOLDER.fullmatch(folder.name)), None)
