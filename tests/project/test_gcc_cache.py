"""Whatever gcc makes behind the cache, it makes without it."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from perfgate.host.scratch import Scratch
from perfgate.host.trees import Tree
from perfgate.model.config import Config
from perfgate.project.gcc_cache import GccCache

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="needs gcc and g++")

PLAIN = '#include <stdio.h>\n#include "n.h"\nint f(int x) { int unused; return printf("%d", x * N); }\n'
COPIES = "void f(char *to) { __builtin_strcpy(to, %s); }\n"
UNDER_A_PRAGMA = '#pragma GCC optimize("O2")\n#ifdef __OPTIMIZE__\n#include "n.h"\nint n = N;\n#endif\n'


def contents(path):
    """gcc orders the strings of the debug information by their hashes, so those are compared without their offsets."""
    if path.suffix not in (".o", ".so"):
        return path.read_bytes()
    debug = subprocess.check_output(["readelf", "--wide", "--debug-dump=info,rawline", path], text=True)
    subprocess.run(["objcopy", "--strip-debug", "--remove-section=.note.gnu.build-id", path], check=True)
    return path.read_bytes(), re.sub(r"offset: (0x)?[0-9a-f]+", "", debug)


def outcome(tree, command, env):
    """The status, the messages and all files of a build. It leaves nothing."""
    sources = set(tree.root.iterdir())
    done = subprocess.run(["bash", "-c", command], cwd=tree.root, env=env, capture_output=True)
    made = {path: contents(path) for path in set(tree.root.iterdir()) - sources}
    for path in made:
        path.unlink()
    return done.returncode, done.stdout, done.stderr, made


@pytest.fixture
def is_reused(tmp_path):
    """Builds two sides, of which the second has the header `n.h` given, and holds each to a plain build."""

    def is_reused(command, source=PLAIN, header="#define N 1\n", status=0):
        earlier, scratch = None, Scratch(tmp_path)
        for side, text in {"1": "#define N 1\n", "2": header}.items():
            tree = Tree(side, "", tmp_path / side, {}, Config(), tmp_path / side)
            tree.root.mkdir(parents=True)
            (tree.root / "a.c").write_text(source)
            (tree.root / "n.h").write_text(text)
            cache, env = GccCache(tree, earlier, scratch), os.environ | {"SIDE": side}
            plain = outcome(tree, command, env)
            assert plain[0] == status
            assert outcome(tree, command, cache.install(env, keeps_compiles=True)) == plain
            earlier = tree
        return cache.was_used

    return is_reused


@pytest.mark.parametrize(
    "command",
    [
        "gcc -c -Wall a.c",
        "cc -c -g -O2 -march=native -pipe -MMD -MP a.c",
        "gcc -c -g -gz -O2 -I$PWD -DUNUSED=$PWD -MD -MT a.o -MF a.d $PWD/a.c -o a.o",
        "gcc -c -g -ffile-prefix-map=$PWD=. $PWD/a.c",
        "g++ -shared -fPIC -g -O3 -std=c++17 -include vector -fvisibility=hidden $PWD/a.c -o a.so",
        "gcc -S a.c -o -",
        "mkdir ../env$SIDE; cp n.h ../env$SIDE/m.h; gcc -c -g -I $PWD/../env$SIDE -include m.h a.c; rm -r ../env$SIDE",
    ],
)
def test_the_same_source_in_another_folder_is_not_compiled_again(is_reused, command):
    assert is_reused(command)


@pytest.mark.parametrize(
    "command",
    [
        "gcc -c -O$SIDE a.c",
        "gcc -c -g3 a.c",
        "gcc -c -fstack-usage a.c",
        "gcc -c -fsanitize=undefined $PWD/a.c",
        "gcc -c -flto -frandom-seed=1 a.c",
        "gcc -c -x c - < a.c",
        "cat a.c | gcc -c -I. -x c /dev/stdin",
        "gcc -E a.c",
        "gcc -M a.c",
        "gcc -c -save-temps a.c",
        "gcc -c -wrapper env a.c",
        "gcc -### -S a.c -o a.s 2>&1 | grep cc1",
        "gcc -v -S a.c -o a.s 2>&1 | grep /cc1",
        "gcc --version",
        "echo '#define N '$SIDE > p.h; gcc p.h; echo '#define N 1' > p.h; "
        "echo 'int n = N;' > p.c; gcc -c -include p.h p.c; rm p.h.gch",
    ],
)
def test_other_options_and_those_that_are_not_known_compile_for_real(is_reused, command):
    assert not is_reused(command)


@pytest.mark.parametrize("place", ["__FILE__", "__builtin_FILE()", "FOLDER"])
def test_code_that_holds_its_own_path_is_compiled_for_real(is_reused, place):
    assert not is_reused(r"gcc -c -O2 -DFOLDER=\"$PWD\" $PWD/a.c", COPIES % place)


@pytest.mark.parametrize("source", [PLAIN, UNDER_A_PRAGMA], ids=["plain", "under a pragma"])
def test_a_changed_header_is_compiled(is_reused, source):
    assert not is_reused("gcc -c a.c", source, header="#define N 2\n")


def test_an_error_is_reported_once(is_reused):
    assert not is_reused("gcc -c -Wall -Werror a.c", status=1)


def found_in_a_build(tmp_path, content):
    """What `gcc` is to a build, with a program of that name and content first on the PATH."""
    (program := tmp_path / "bin" / "gcc").parent.mkdir()
    program.write_bytes(content)
    program.chmod(0o755)
    tree = Tree("after", "", tmp_path / "tree", {}, Config(), tmp_path / "tree")
    path = f"{program.parent}:{os.environ['PATH']}"
    env = GccCache(tree, None, Scratch(tmp_path)).install({"PATH": path}, keeps_compiles=True)
    return Path(shutil.which("gcc", path=env["PATH"]))


@pytest.mark.parametrize("body", ["", f'exec {shutil.which("gcc")} "$@"'], ids=["silent", "forwarding"])
def test_a_script_named_gcc_keeps_its_place_on_the_path(tmp_path, body):
    assert found_in_a_build(tmp_path, f"#!/bin/sh\n{body}\n".encode()) == tmp_path / "bin" / "gcc"


def test_gcc_is_known_however_it_was_built(tmp_path):
    """Ubuntu 24.04's and Debian 13's are so optimised that their variables' names are not whole in the file."""
    driver = Path(shutil.which("gcc")).read_bytes().replace(b"COLLECT_GCC_OPTIONS", b"COLLECT_GCC_OPTI___")
    assert found_in_a_build(tmp_path, driver).is_relative_to(tmp_path / "tree")
