"""Makes all of the gallery's changes in a scratch repository, and runs the real gate on them.

It prints what the gate says of each, and exits 1 unless every defect is named and no honest change fails.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Sequence
from pathlib import Path

import torch

import perfgate
from gallery import in_c, in_jax, in_numpy, in_torch, in_triton
from gallery.change import Change

ON_A_GPU = torch.cuda.is_available()
NUMPY = "import itertools, threading, time\n\nimport numpy as np\n"
TORCH = "import torch\nimport torch.nn.functional as F\nfrom torch.utils.benchmark import Timer\n"
TRITON = f"import torch\nimport triton\nimport triton.language as tl\n\nDEVICE = {'cuda' if ON_A_GPU else 'cpu'!r}\n"
JAX = f"""{NUMPY}import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl

normal = lambda *shape: jnp.asarray(np.random.default_rng(0).standard_normal(shape, "float32"))
uniform = lambda *shape: jnp.asarray(np.random.default_rng(0).random(shape, "float32"))
"""
FAMILIES = {
    "jax": (JAX, in_jax.CHANGES),
    "numpy": (NUMPY, in_numpy.CHANGES),
    "torch": (TORCH, in_torch.CHANGES),
    "c": (NUMPY, in_c.CHANGES),
    "triton": (TRITON, in_triton.CHANGES + (in_triton.ON_A_GPU if ON_A_GPU else [])),
}
LOAD_LIBRARY = "import ctypes\n\nlibrary = ctypes.CDLL(__file__.removesuffix('.py') + '_c.so')\n"
# The gallery is about results. Many honest changes are slower, and such a threshold needs only one wave.
CONFIGURATION = """\
fail_on: [wrong, changed]
threshold: 1000%
call_time_threshold: 1000%
build: for file in kernels/*.c; do [ ! -e $file ] || cc -O1 -shared -fPIC $file -o ${file%.c}_c.so; done
"""


def files_of(change: Change, imports: str, changed: bool) -> dict[str, str]:
    name, kernel = change.name, change.kernel
    files = {f"kernels/{name}.py": imports + change.source(changed)}
    if kernel.wrapper:
        files = {
            f"kernels/{name}.c": change.source(changed),
            f"kernels/{name}.py": imports + LOAD_LIBRARY + kernel.wrapper,
        }
    head, body = f"{imports}\nfrom kernels import {name} as kernel\n\n", textwrap.dedent(kernel.benchmark).strip()
    if kernel.is_script:
        return files | {f"bench/{name}.py": f"{head}{body}\n"}
    fixture = "perf" if "perf(" in body else "benchmark"
    test = f"def test_{name}({fixture}):\n{textwrap.indent(body, '    ')}\n"
    return files | {f"tests/test_{name}.py": head + test}


def write(folder: Path, changes: Sequence[tuple[str, Change]], changed: bool) -> None:
    configuration = CONFIGURATION
    if any(change.kernel.is_script for _, change in changes):
        configuration += "scripts: [bench/*.py]\n"
    if not ON_A_GPU:
        configuration += "env: {TRITON_INTERPRET: 1}\n"
    files = {".github/perfgate.yml": configuration, "kernels/__init__.py": ""}
    for imports, change in changes:
        files |= files_of(change, imports, changed)
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)


def check(changes: Sequence[tuple[str, Change]]) -> perfgate.Result:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write(folder, changes, changed=False)
        git = ["git", "-C", name, "-c", "user.name=gallery", "-c", "user.email=gallery@example.com"]
        for arguments in (["init", "-q"], ["add", "-A"], ["commit", "-q", "-m", "Add the kernels"]):
            subprocess.run([*git, *arguments], check=True)
        write(folder, changes, changed=True)
        return perfgate.check(perfgate.Options(base="HEAD", folder=folder))


def judgement(change: Change, result: perfgate.Result) -> tuple[bool, str]:
    """Whether the gate did right by the change, and what it said."""
    files = (f"tests/test_{change.name}.py::", f"bench/{change.name}.py::")
    case = next((case for case in result.cases if case.id.startswith(files)), None)
    if case is None or case.verdict == "error":
        return False, f"error: {case.message if case else 'it did not run'}"
    if case.verdict == "wrong" or case.changed:
        said = f"wrong: {case.message}" if case.verdict == "wrong" else f"changed: {case.changed}"
        return bool(change.says) and change.says in said, said
    return not change.says, "; ".join(["passes", *case.cautions, *case.notes])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"Of changes, or of families: {', '.join(FAMILIES)}. All by default.")
    names = parser.parse_args().names
    changes = [
        (imports, change)
        for family, (imports, its_changes) in FAMILIES.items()
        for change in its_changes
        if not names or {family, change.name} & set(names)
    ]
    if not changes:
        parser.error(f"there is no change or family named {' or '.join(names)}")
    result = check(changes)
    for problem in result.problems:
        print(f"problem: {problem.message}")
    judged = [(change, *judgement(change, result)) for _, change in changes]
    for change, is_right, said in judged:
        print(f"{'ok  ' if is_right else 'MISS'} {change.name}: {said.splitlines()[0]}")
    defects = [is_right for change, is_right, _ in judged if change.says]
    honest = [is_right for change, is_right, _ in judged if not change.says]
    print(f"{sum(defects)} of {len(defects)} defects named; {sum(honest)} of {len(honest)} honest changes passed")
    sys.exit(0 if all(defects + honest) and not result.problems else 1)


if __name__ == "__main__":
    main()
