"""Which functions of a library have changed, on x86-64 and on Arm. Every build here is a real compiler's."""

import platform
import shutil
import subprocess

import pytest

from perfgate.changes.cpu.builds import Builds, Function
from perfgate.changes.cpu.edits import edited_functions
from perfgate.changes.cpu.library import Library, Unreadable

SOURCE = r"""
#include <assert.h>
#include <stdlib.h>
#include <string.h>
#define APART __attribute__((noipa))
/* first */
static const int STEPS[8] = {3, 1, 4, 1, 5, 9, 2, 6};
int stride = 4;
static long calls;
APART static int helper(int x) { return x * 7 + 1; }
APART static int other(int x) { return x * 9 + 1; }
static int (*const HANDLERS[2])(int) = {helper, other};
int looks_up(int i) { calls++; return STEPS[i & 7]; }
int strides(const int *x, int i) { return x[i * stride]; }
double scales(double x) { return x * 1.2345678; }
int greets(const char *name) { return strcmp(name, "a long enough greeting"); }
int calls_helper(int x) { return helper(x) + 2; }
int dispatches(int i) { return HANDLERS[i & 1](i); }
long counts(void) { return calls; }
int switches(int k, int x) {
    switch (k) {
    case 0: return helper(x) + 5;
    case 1: return x * x;
    case 2: return other(x) - 3;
    case 3: return x / 3;
    case 4: return x ^ 77;
    case 5: return x << 4;
    default: abort();
    }
}
const char *where(void) { return __FILE__; }
int loops(const int *x, int n) { int sum = 0; for (int i = 0; i < n; i++) sum += x[i] > 100 ? x[i] : 1; return sum; }
"""

ADDED = """
static const int MORE[1500] = {1, 2, 3};
int counter[900] = {5};
double added(int i, const char *s) { return MORE[i] * 9.87654321 + counter[i]++ + atoi(s) + strspn(s, "other text"); }
"""
TOOLS = {"x86_64": "x86_64-linux-gnu-", "aarch64": "aarch64-linux-gnu-"}


@pytest.fixture(params=TOOLS)
def changed(request, tmp_path, monkeypatch):
    """Builds SOURCE and an edit of it, and gives the names of the functions that differ."""
    prefix = "" if request.param == platform.machine() else TOOLS[request.param]
    if not shutil.which(f"{prefix}gcc"):
        pytest.skip(f"needs {prefix}gcc")
    monkeypatch.setenv("OBJDUMP", f"{prefix}objdump")
    monkeypatch.setenv("NM", f"{prefix}nm")

    def build(number, source, flags):
        folder = tmp_path / "trees" / f"{number:06d}" / "code"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "k.c").write_text(source)
        command = [f"{prefix}gcc", "-O2", "-shared", "-fPIC", *flags, folder / "k.c", "-o", folder / "k.so"]
        subprocess.run(command, check=True)
        return str(folder / "k.so")

    def compare(old="", new="", flags=(), both=()):
        assert old in SOURCE
        compare.builds = Builds([build(1, SOURCE, both)], [build(2, SOURCE.replace(old, new, 1), [*both, *flags])])
        return set(compare.builds.changed_in("k.so"))

    return compare


def test_paths_and_line_numbers_change_nothing(changed):
    assert changed("/* first */", "/* a comment */\n\n\n") == set()


def test_padding_changes_nothing(changed):
    assert changed(flags=["-falign-functions=64", "-falign-loops=32"]) == set()


def test_new_code_and_data_move_the_rest_and_do_not_change_it(changed):
    assert changed("/* first */", ADDED) == {"added"}
    assert changed.builds.compare(Function("k.so", "loops", True)).shift > 0


@pytest.mark.parametrize(
    ("old", "new", "functions"),
    [
        ("5, 9, 2, 6", "5, 9, 2, 7", {"looks_up"}),
        ("stride = 4", "stride = 4096", {"strides"}),
        ("1.2345678", "1.2345679", {"scales"}),
        ("enough greeting", "enough greetinG", {"greets"}),
        ("helper(x) + 2", "other(x) + 2", {"calls_helper"}),
        ("x * 7 + 1", "x * 7 + 2", {"helper"}),
        ("{helper, other}", "{other, helper}", {"dispatches"}),
        ("case 4: return x ^ 77;\n    case 5:", "case 5: return x ^ 77;\n    case 4:", {"switches"}),
        ("> 100", "> 101", {"loops"}),
    ],
)
def test_a_real_edit_changes_its_function_alone(changed, old, new, functions):
    assert changed(old, new) == functions


def test_a_compiler_flag_changes_what_it_changes(changed):
    found = changed(flags=["-funroll-loops"])
    assert "loops" in found
    assert "scales" not in found


def test_code_with_no_name_is_never_called_the_same(changed):
    changed("x * 7 + 1", "x * 7 + 2", both=["-s"])
    assert changed.builds.compare(Function("k.so", "", True)) is None


def test_two_libraries_of_one_name_are_not_taken_for_each_other():
    builds = Builds(["/0/a/k.so", "/0/b/k.so"], ["/1/a/k.so", "/1/b/k.so"])
    assert builds.compare(Function("k.so", "f", True)) is None


def test_a_functions_parts_and_a_cpp_name(tmp_path):
    source = (
        "namespace k { template <class T> T half(T x) { if (x < 0) throw x; return x / 2; } template int half(int); }"
    )
    (tmp_path / "k.cpp").write_text(source)
    subprocess.run(["c++", "-O2", "-shared", "-fPIC", "k.cpp", "-o", "k.so"], cwd=tmp_path, check=True)
    assert {s.name for s in Library(str(tmp_path / "k.so")).symbols.all if "half" in s.name} == {
        "int k::half<int>(int)"
    }


def test_a_missing_tool_and_a_file_that_is_no_library_are_named(tmp_path, monkeypatch):
    (tmp_path / "k.so").write_text("INPUT(-lother)")
    with pytest.raises(Unreadable, match=r"`nm` cannot read k\.so"):
        Library(str(tmp_path / "k.so")).symbols.at(0)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(Unreadable, match="there is no `nm`; install binutils"):
        Library(str(tmp_path / "k.so")).symbols.at(0)


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
def test_a_library_with_a_damaged_dynamic_section_is_not_taken_to_have_moved(tmp_path):
    whole, damaged = tmp_path / "k.so", tmp_path / "damaged.so"
    subprocess.run(["gcc", "-xc", "-shared", "-fPIC", "-", "-o", whole], input=SOURCE, text=True, check=True)
    [table] = (section for section in Library(str(whole)).sections if section.name == ".dynamic")
    content = bytearray(whole.read_bytes())
    content[table.offset + 15] = 0xFF  # the highest byte of where the first needed library's name is
    damaged.write_bytes(content)
    assert [edited_functions(Library(str(whole)), Library(str(other))) for other in (whole, damaged)] == [[], None]
