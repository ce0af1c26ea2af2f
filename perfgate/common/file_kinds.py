"""Where projects keep their benchmarks, and what a file is by its name. The coordinator and the worker go by this."""

from __future__ import annotations

import re
from pathlib import PurePosixPath

_SUITE_FOLDER = re.compile(r"(\w+[_-])?(tests?|testing|benches|benchmarks?)|bench|perf")
_TEST_FILE = re.compile(r"(test|bench|perf).*\.py|.*_(test|bench|benchmark|perf)\.py")
_DOCUMENT = re.compile(
    r"(.*/)?(.*\.(md|rst|adoc)|LICEN[CS]E[^/]*)|docs?/(conf\.py|.*\.(txt|html|css|png|jpg|svg|gif|pdf))"
)
_COMPILED = (".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h", ".hpp", ".pyx", ".rs")

# A file that has none of these words calls no timing helper of a library's.
HELPER_WORDS = re.compile(
    r"do_bench\w*|bench_gpu_time\w*|benchmark_[cg]pu\w*|benchmarker|print_performance|(blocked|adaptive)_autorange"
    r"|bench_kineto"
)


def suite_folder(module: str) -> str | None:
    """The outermost folder above the module that is named as a test or benchmark folder."""
    folders = reversed(PurePosixPath(module).parents[:-1])
    return next((str(folder) for folder in folders if _SUITE_FOLDER.fullmatch(folder.name)), None)


def is_test_file(name: str) -> bool:
    return bool(_TEST_FILE.fullmatch(name))


def is_document(path: str) -> bool:
    return bool(_DOCUMENT.fullmatch(path))


def is_compiled_source(path: str) -> bool:
    return path.endswith(_COMPILED)


def is_library(path: str) -> bool:
    return bool(re.search(r"\.so(\.[\d.]+)?$", path))
