"""A process that compiles one side's kernels from recorded signatures. It reads a file of tasks, and writes replies.

Both are lines of JSON. A task is a signature and the `target` to compile for. Unless it `compiles`, it asks for a
digest of all that the compiler's later stages would be given.
"""

from __future__ import annotations

import hashlib
import json
import os
import sys
from pathlib import Path
from typing import Any

from perfgate.wire.side import Side
from perfgate.worker.compat import triton_kernels as private
from perfgate.worker.isolation.imports import enter_side
from perfgate.worker.kernels import signatures
from perfgate.worker.kernels.cache import guard_cache
from perfgate.worker.kernels.dependencies import Dependencies
from perfgate.worker.process.failures import describe_exception


def main(tasks: Path, replies: Path) -> None:
    side = enter_side()
    guard_cache()
    variables = dict(os.environ)
    with replies.open("w") as file:
        for line in tasks.read_text().splitlines():
            print(json.dumps(_answer(side, variables, **json.loads(line))), file=file, flush=True)


def _answer(
    side: Side, variables: dict[str, str], signature: dict[str, Any], target: int, compiles: bool
) -> dict[str, Any]:
    """`variables` are those from before the project was imported."""
    try:
        kernels = signatures.kernels_in(signature)
        if not side.owns(file := kernels[0].fn.__code__.co_filename):
            return {"broken": f"it loads {file}, which is not this side's; set `build` or `python_path`"}
        if not compiles:
            texts = [_translated(signature, kernels, target), sorted(os.environ.items() - variables.items())]
            return {"digest": hashlib.sha256(repr([*texts, sys.modules["triton"].__file__]).encode()).hexdigest()}
        source = signatures.from_json(signature)
    except signatures.Unfit as error:
        return {"unfit": str(error)}
    except (Exception, SystemExit) as error:
        return {"broken": describe_exception(error)}
    try:
        compiled = private.compile_for(source, target)
    except Exception as error:
        return {"error": _cause(error)}
    return {"binary": private.binary_of(compiled), "shared": compiled.metadata.shared, "tool": private.disassembler()}


def _translated(signature: dict[str, Any], kernels: list[Any], target: int) -> list[str]:
    """A kernel that the signature no longer fits, or that does not compile, is known by its sources."""
    try:
        return [private.intermediate_code(signatures.from_json(signature), target)]
    except Exception:
        return [text for kernel in kernels for text in Dependencies(kernel).texts]


def _cause(error: BaseException) -> str:
    """Triton reports an error again for each kernel that it passes through."""
    while error.__cause__ and hasattr(error.__cause__, "error_message"):
        error = error.__cause__
    return f"{type(error).__name__}: {error}".strip()


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
