"""Which functions get traps, and when a library must be taken whole. Every build here is a real compiler's."""

import os
import shutil
import subprocess

import pytest

from perfgate.changes.cpu.edits import edited_functions
from perfgate.changes.cpu.library import Library
from perfgate.changes.cpu.rebuilt import follow
from perfgate.host.trees import Tree
from perfgate.model.config import Config
from perfgate.wire.traps import LOG_VARIABLE, parse_log

SOURCE = r"""
#define APART __attribute__((noipa))
static int table[] = {1, 2}, *pointer = table, started;
__thread int own = 3;
/* first */
APART static int inner(int x) { return x + 5; }
APART static int at_start(void) { return 7; }
APART int outer(int x) { return inner(x) * *pointer * own + started; }
APART int other(int x) { pointer += x; return 11; }
int alias(int x) __attribute__((alias("other")));
__attribute__((constructor)) static void start(void) { started = at_start(); }
asm(".text\n.globl by_hand\nby_hand: .long 0x13131313\n");
int main(int count, char **arguments) { return (count > 1 ? outer(1) : other(0)) == 0; }
"""
COMPILERS = [
    pytest.param(name, marks=pytest.mark.skipif(not shutil.which(name), reason=f"needs {name}"))
    for name in ("gcc", "aarch64-linux-gnu-gcc")
]


def trees(folder, compiler, edit, monkeypatch, name, *options):
    monkeypatch.setenv("OBJDUMP", compiler.replace("gcc", "objdump"))
    monkeypatch.setenv("CC", compiler)
    assert edit[0] in SOURCE
    for side, source in {"before": SOURCE, "after": SOURCE.replace(*edit)}.items():
        tree = Tree(side, "", folder / side, {}, Config(), folder / side)
        tree.root.mkdir(parents=True)
        command = [compiler, "-xc", "-O2", "-fPIC", *options, "-", "-o", tree.root / name]
        subprocess.run(command, input=source, text=True, check=True)
        yield tree


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (("/* first */", "int more[99] = {1}; int added(int i) { return more[i]; }"), []),
        (("x + 5", "x * x + 6"), ["inner"]),
        (("{1, 2}", "{1, 3}"), None),
        (("own = 3", "own = 4"), None),
        (("return 7", "return 8"), None),
        (("0x13131313", "0x14141414"), None),
        (('alias("other")', 'alias("outer")'), None),
    ],
    ids=["added", "edited", "behind a pointer", "a thread's", "constructor", "assembly", "alias"],
)
def test_only_an_edit_to_a_function_leaves_the_others_alone(tmp_path, monkeypatch, compiler, edit, expected):
    sides = trees(tmp_path, compiler, edit, monkeypatch, "k.so", "-shared")
    before, after = (Library(str(tree.root / "k.so")) for tree in sides)
    found = edited_functions(before, after)
    assert (found and [before.symbols.at(start).name for start in found]) == expected


@pytest.mark.parametrize("compiler", COMPILERS)
def test_a_trap_is_hit_only_by_a_run_that_enters_its_function(tmp_path, monkeypatch, compiler):
    before, after = trees(tmp_path, compiler, ("x + 5", "x + 6"), monkeypatch, "k")
    agent, log = follow(["code/k"], before, after, tmp_path / "traps").agent, tmp_path / "log"
    start = ["env", f"LD_PRELOAD={agent}"]
    if compiler != "gcc":
        start = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-E", start[1]]
    for arguments in ([], ["enter"]):
        log.write_text("")
        subprocess.run([*start, before.root / "k", *arguments], env=os.environ | {LOG_VARIABLE: str(log)}, check=True)
        assert parse_log(log.read_text()) == ({"code/k"}, bool(arguments))
