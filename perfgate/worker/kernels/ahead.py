"""A process that compiles one side's kernels from recorded signatures. It reads a file of tasks, and writes replies.

Both are lines of JSON. A task is a signature, with the `target` to compile for; with none, it asks for a digest of
the kernel's source.
"""

from __future__ import annotations

import hashlib
import json
import sys
from pathlib import Path
from typing import Any

from perfgate.worker.compat import triton
from perfgate.worker.compat import triton_kernels as private
from perfgate.worker.failures import describe_exception
from perfgate.worker.isolation.imports import enter_side
from perfgate.worker.kernels import signatures
from perfgate.worker.protocol import Side


def main(tasks: Path, replies: Path) -> None:
    side = enter_side()
    with replies.open("w") as file:
        for line in tasks.read_text().splitlines():
            print(json.dumps(_answer(side, **json.loads(line))), file=file, flush=True)


def _answer(side: Side, signature: dict[str, Any], target: int | None) -> dict[str, Any]:
    try:
        kernels = signatures.kernels_in(signature)
        if not side.owns(file := kernels[0].fn.__code__.co_filename):
            return {"broken": f"it loads {file}, which is not this side's; set `build` or `python_path`"}
        if target is None:
            texts = [text for kernel in kernels for text in triton.sources(kernel, set())]
            return {"digest": hashlib.sha256(repr(texts).encode()).hexdigest()}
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


def _cause(error: BaseException) -> str:
    """Triton reports an error again for each kernel that it passes through."""
    while error.__cause__ and hasattr(error.__cause__, "error_message"):
        error = error.__cause__
    return f"{type(error).__name__}: {error}".strip()


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
