"""Plants slowdowns in a small library, one at a time, and counts how often the gate gives the right cause first.

Each is a whole `perfgate check` with default settings. Those in a language whose compiler is missing are left out,
and so are those in Triton where there is no GPU.
"""

from __future__ import annotations

import argparse
import re
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

import torch

import gates
from perfgate.report.causes import causes
from perfgate.report.units import percent
from suites import commit, git

C = r"""
#include <stdlib.h>
#include <string.h>
#define APART __attribute__((noinline))
enum { N = 8192 };
static float x[N], y[N];
static int table[1 << 20], step = 1;
static volatile float sink;
APART static void scale(void) { for (int i = 0; i < N; i++) y[i] = 2.5f * x[i] + 1; }
APART static void total(void) { float s = 0; for (int i = 0; i < N; i++) s += y[i]; sink = s; }
APART static void walk(void) { int s = 0; for (int i = 0; i < N; i++) s += table[i * step & 0xFFFFF]; sink = s; }
APART static void hash(void) { unsigned h = 1; for (int i = 0; i < N; i++) h = (h * 31 + table[i]) % 1024; sink = h; }
APART static void clamp(void) { for (int i = 0; i < N; i++) x[i] = y[i] > 9 ? 9 : y[i] * 0.25f; }
void prepare(void) { for (int i = 0; i < 1 << 20; i++) table[i] = rand(); step += !table[7]; }
void run(void) { scale(); total(); walk(); hash(); clamp(); }
"""

CPP = """
#include <algorithm>
#include <vector>
namespace lib {
static std::vector<int> keys(2048);
[[gnu::noinline]] static void refill() { unsigned s = 1; for (int &key : keys) key = (s = s * 1664525 + 1) >> 12; }
template <class T> [[gnu::noinline]] long matches(const std::vector<T> &all, T bit) {
    long found = 0;
    for (int pass = 0; pass < 4; pass++) for (T key : all) found += (key >> pass & bit) != 0;
    return found;
}
[[gnu::noinline]] static int largest() { return *std::max_element(keys.begin(), keys.end()); }
}
extern "C" void prepare() {}
extern "C" long run() { lib::refill(); return lib::matches(lib::keys, 4) + lib::largest(); }
"""

RUST = """
use std::hint::black_box;
static DATA: [u32; 8192] = [7; 8192];
#[inline(never)] fn checksum(data: &[u32]) -> u32 { data.iter().fold(1u32, |h, v| h.wrapping_mul(31) ^ v) }
#[inline(never)] fn count(data: &[u32], least: u32) -> u32 { data.iter().filter(|v| **v > least).count() as u32 }
#[no_mangle] pub extern "C" fn prepare() {}
#[no_mangle] pub extern "C" fn run() -> u32 { checksum(black_box(&DATA)) ^ count(black_box(&DATA), black_box(3)) }
"""

PYTHON = """
import re
WORDS = [f"word{number}" for number in range(60)]
KNOWN = set(WORDS)
def prepare(): pass
def split(text): return text.split()
def known(words): return sum([word in KNOWN for word in words])
def lengths(words):
    found = []
    for word in words:
        found.append(len(word))
    return found
def joined(words): return " ".join(words)
def run():
    words = split(joined(WORDS))
    known(words)
    lengths(words)
"""

TRITON = """
import torch, triton, triton.language as tl
ROWS, WIDTH = 2048, 8192
@triton.jit
def scale(out, x, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, 2.5 * tl.load(x + at) + 1)
@triton.jit
def softmax(out, x, WIDTH: tl.constexpr):
    at = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    row = tl.load(x + at)
    row = tl.exp(row - tl.max(row))
    tl.store(out + at, row / tl.sum(row))
@triton.jit
def clamp(out, x, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK) + BLOCK * tl.program_id(0)
    tl.store(out + at, tl.minimum(tl.load(x + at), 0.5))
def prepare():
    global x
    x = torch.randn(ROWS, WIDTH, device="cuda")
def run():
    y, z = torch.empty_like(x), torch.empty_like(x)
    scale[(x.numel() // 1024,)](y, x, 1024)
    softmax[(ROWS,)](z, y, WIDTH, num_warps=8)
    clamp[(x.numel() // 1024,)](y, z, 1024)
    return y
"""

WRAPPER = """
import ctypes, os
library = ctypes.CDLL(os.path.join(os.path.dirname(__file__), "libk.so"))
library.run.restype = None
def prepare(): library.prepare()
def validate(): pass
def run():
    validate()
    library.run()
"""

BENCHMARK = "import kernel\n\ndef test_run(perf):\n    kernel.prepare()\n    perf(kernel.run)\n"


class Language(NamedTuple):
    files: dict[str, str]
    build: str = ""


LANGUAGES = {
    "Python": Language({"kernel.py": PYTHON}),
    "C": Language({"k.c": C, "kernel.py": WRAPPER}, "cc -O3 -shared -fPIC k.c -o libk.so"),
    "C++": Language({"k.cc": CPP, "kernel.py": WRAPPER}, "c++ -O2 -shared -fPIC k.cc -o libk.so"),
    "Rust": Language({"k.rs": RUST, "kernel.py": WRAPPER}, "rustc -O --crate-type cdylib k.rs -o libk.so"),
    "Triton": Language({"kernel.py": TRITON}),
}


class Planted(NamedTuple):
    language: str
    what: str
    old: str
    new: str
    cause: str  # a pattern, for what the first cause must name


PLANTED = [
    Planted("Python", "a list for a set", "KNOWN = set(WORDS)", "KNOWN = list(WORDS)", "known"),
    Planted("Python", "a regular expression", "text.split()", "re.split(r'\\s+', text)", "split"),
    Planted("Python", "a list copied in a loop", "found.append(len(word))", "found = found + [len(word)]", "lengths"),
    Planted("Python", "a needless sort", '" ".join(words)', '" ".join(sorted(words, key=str.upper))', "sorted|joined"),
    Planted(
        "C",
        "a check in the wrapper",
        "def validate(): pass",
        "def validate():\n    for _ in range(300): pass",
        "validate",
    ),
    Planted("C", "divisions in double", "2.5f * x[i] + 1", "x[i] / 0.4 / (1 + i * 1e-9) + 1", "scale"),
    Planted("C", "a sum in long double", "float s = 0;", "long double s = 0;", "total"),
    Planted("C", "a stride in a variable", "step = 1;", "step = 1031;", "walk"),
    Planted("C", "another modulus", "% 1024", "% 1021", "hash"),
    Planted(
        "C",
        "a loop that is not vectorised",
        "y[i] = 2.5f * x[i] + 1",
        "((volatile float *)y)[i] = 2.5f * x[i] + 1",
        "scale",
    ),
    Planted("C", "a function called twice", "total(); walk();", "total(); total(); walk();", "total"),
    Planted("C", "a needless copy", "clamp(); }", "clamp(); memmove(table + 1, table, 200000); }", "libc"),
    Planted(
        "C",
        "system calls",
        "clamp(); }",
        "clamp(); int getppid(void); for (int i = 0; i < 200; i++) getppid(); }",
        "getppid|in the kernel",
    ),
    Planted("C++", "more passes in a template", "pass < 4", "pass < 6", "lib::matches<int>"),
    Planted(
        "C++",
        "a remainder for a shift",
        "(s = s * 1664525 + 1) >> 12",
        "s = (s * 1664525 + 1) % 1000003",
        "lib::refill",
    ),
    Planted("Rust", "a remainder", "h.wrapping_mul(31) ^ v", "(h.wrapping_mul(31) ^ v) % 65521", "checksum"),
    Planted("Rust", "a loop that is not vectorised", "**v > least", "black_box(**v) > least", "count"),
    Planted(
        "Triton",
        "loads that are not coalesced",
        "tl.arange(0, BLOCK) + BLOCK * tl.program_id(0)",
        "tl.arange(0, BLOCK) * tl.num_programs(0) + tl.program_id(0)",
        "clamp",
    ),
    Planted("Triton", "too few warps, which spill", "num_warps=8", "num_warps=1", "softmax"),
    Planted("Triton", "small tiles", "1024,)](y, x, 1024)", "64,)](y, x, 64)", "scale"),
]


def first_cause(planted: Planted) -> tuple[str, str, float]:
    """With the change in time, and the seconds of the check."""
    language = LANGUAGES[planted.language]
    files = {**language.files, "tests/test_kernel.py": BENCHMARK, ".github/perfgate.yml": f"build: {language.build}"}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file, text in files.items():
            (folder / file).parent.mkdir(exist_ok=True)
            (folder / file).write_text(text)
        git(folder, "init", "--quiet")
        commit(folder)
        [edited] = [file for file, text in language.files.items() if planted.old in text]
        (folder / edited).write_text(files[edited].replace(planted.old, planted.new, 1))
        checked = gates.check(gates.THIS, folder)
    if not checked.result.cases:
        raise SystemExit(f"{planted.language} does not run here: {checked.result.problems[0].message}")
    [case] = checked.result.cases
    found = causes(case) if case.verdict == "slower" else []
    return found[0] if found else f"none ({case.verdict})", percent(case.change), checked.seconds


def runs_here(name: str) -> bool:
    compiler = LANGUAGES[name].build.partition(" ")[0]
    return torch.cuda.is_available() if name == "Triton" else not compiler or bool(shutil.which(compiler))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--language", choices=LANGUAGES, help="Only the slowdowns in this one.")
    only = parser.parse_args().language
    possible = [planted for planted in PLANTED if only in (None, planted.language) and runs_here(planted.language)]
    print("| language | planted | change | first cause | right | s |\n| --- | --- | ---: | --- | --- | ---: |")
    right = 0
    for planted in possible:
        cause, change, seconds = first_cause(planted)
        is_right = bool(re.search(planted.cause, cause.partition(" → ")[0]))
        right += is_right
        cells = [planted.language, planted.what, change, cause, "yes" if is_right else "no", f"{seconds:.1f}"]
        print(f"| {' | '.join(cells)} |", flush=True)
    print(f"\nThe first cause is right for {right} of {len(possible)}.")


if __name__ == "__main__":
    main()
