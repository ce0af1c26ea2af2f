"""The launch signatures that are committed beside the baselines, and what `perfgate code` makes of them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import Literal

import msgspec

from perfgate.model.baseline import SIGNATURES, file_of
from perfgate.model.config import read_config
from perfgate.model.files import FORMAT, decode_json, encode_json, read_text, require_inside, write_text
from perfgate.model.result import Amount, KernelChange, Record, Signature, Upgrade

Signatures = dict[str, list[Signature]]  # by case
# `broken`: it compiled, and does not now. `same`: its source is, or else the machine code of all that was compiled.
KernelVerdict = Literal["broken", "unknown", "changed", "new", "removed", "same"]


class _Line(Record):
    cases: list[str]
    signature: Signature


class _File(Record):
    format: int
    signatures: list[_Line]


class Compiled(Record):
    """A kernel, or one signature of a Triton kernel, on both sides, for one architecture."""

    case: str  # the first that launches it; none for a CUDA C++ kernel
    target: str
    change: KernelChange | None = None  # if its machine code differs
    error_before: str = ""
    error_after: str = ""


class Kernel(Record):
    name: str
    verdict: KernelVerdict
    cases: list[str]
    signatures: int
    compiled: list[Compiled] = []  # none if its source is the same
    message: str = ""
    files: list[str] = []  # the libraries and programs that hold a CUDA C++ kernel


class CodeReport(Record):
    format: int
    before_commit: str
    after_commit: str
    kernels: list[Kernel]
    problems: list[str] = []
    other_files: list[str] = []  # that have changed, and hold no recorded kernel
    seconds: Amount = 0.0
    upgrades: list[Upgrade] = []


def without_parameters(kernel: str) -> str:
    """A C++ kernel's demangled name, with its namespaces and template arguments."""
    name, depth = kernel.replace("(anonymous namespace)::", "").removeprefix("void "), 0
    for at, letter in enumerate(name):
        depth += (letter == "<") - (letter == ">")
        if letter == "(" and not depth:
            return name[:at]
    return name


def read_signatures(root: Path, machine: str = "*") -> Signatures:
    found: Signatures = {}
    remedy = "restore it with git, or delete it and run `perfgate update-baselines`"
    for path in sorted((root / read_config(root).baselines).glob(f"{machine}/{SIGNATURES}/*.json")):
        for line in decode_json(read_text(path), _File, str(path.relative_to(root)), remedy).signatures:
            for case in line.cases:
                found.setdefault(case, []).append(line.signature)
    return found


def write_signatures(root: Path, machine: str, old: Signatures, new: Signatures) -> list[PurePosixPath]:
    """Rewrite the files in which `new` differs from `old`, and return their paths."""
    folder = read_config(root).baselines
    files = {case: file_of(machine, case, folder) for case in {*old, *new}}
    files = {case: path.parent / SIGNATURES / path.name for case, path in files.items()}
    touched = sorted({path for case, path in files.items() if _texts(old.get(case, ())) != _texts(new.get(case, ()))})
    for path in touched:
        require_inside(root, path)
    for path in touched:
        if lines := _lines({case: new[case] for case in sorted(new) if files[case] == path}):
            write_text(root / path, f'{{"format": {FORMAT}, "signatures": [\n' + ",\n".join(lines) + "\n]}\n")
        else:
            (root / path).unlink(missing_ok=True)
    return touched


def by_signature(signatures: Mapping[str, list[Signature]]) -> list[tuple[Signature, list[str]]]:
    """Each once, with its cases."""
    found: dict[bytes, tuple[Signature, list[str]]] = {}
    for case, its_own in signatures.items():
        for signature in its_own:
            cases = found.setdefault(msgspec.json.encode(signature), (signature, []))[1]
            cases += [] if case in cases else [case]
    return list(found.values())


def _lines(signatures: Signatures) -> list[str]:
    return [encode_json(_Line(cases, signature)) for signature, cases in by_signature(signatures)]


def _texts(signatures: Iterable[Signature]) -> set[bytes]:
    return set(map(msgspec.json.encode, signatures))
