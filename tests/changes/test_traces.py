"""Which tests an edit affects, by the record of one real check."""

import textwrap

import msgspec
import pytest

from perfgate.changes.python import keeping
from perfgate.changes.python.changes import Changes
from perfgate.changes.python.effects import do_the_same_on_import
from perfgate.host.trees import Tree
from perfgate.model.config import Config
from perfgate.project.snapshots import _digest
from support.project import CLOCK, Project

FILES = {
    "clock.py": CLOCK,
    "README.md": "A library.\n",
    "table.txt": "3\n",
    "tools/release.py": "VERSION = 1\n",
    "lib/__init__.py": """
        from lib import patches
        from lib.ops import *

        __version__ = "1.0"
        ROUTES = {"add": add, "scale": scale, "plan": plan, "unused": unused}


        def route(name):
            return ROUTES[name]()
    """,
    "lib/patches.py": "",
    "lib/more.py": "",
    "lib/native.pyi": "def fill() -> None: ...\n",
    "lib/compiler.py": """
        import inspect

        HOOKS = {}


        class jit:
            def __init__(self, function):
                self.source = inspect.getsource(function)

            def __getitem__(self, grid):
                return lambda: None


        def hook(name):
            return lambda function: HOOKS.setdefault(name, function)
    """,
    "lib/sizes.py": "BLOCK = 64\nWARPS = 4\nSPARE = 1\n",
    "lib/shared.py": """
        from clock import spend
        from lib.compiler import jit


        def launch(cost=1e-4):
            spend(cost)


        @jit
        def locate():
            return 0
    """,
    "lib/ops/__init__.py": "from .add import add\nfrom .plan import plan\nfrom .scale import scale, unused\n",
    "lib/ops/add.py": """
        import math

        from .. import shared
        from ..compiler import jit
        from ..sizes import BLOCK


        @jit
        def add_kernel(x, SIZE: "constexpr"):
            return x + shared.locate()


        def add(BLOCK=BLOCK):
            \"""Adds.\"""
            programs = math.ceil(1000 / BLOCK)  # one a tile
            add_kernel[programs]()
            shared.launch()
    """,
    "lib/ops/scale.py": """
        from lib import shared, sizes
        from lib.compiler import hook, jit


        class Scaler:
            FACTOR = 2

            def apply(self):
                return self.FACTOR * sizes.WARPS

            def describe(self):
                return "scales"


        scaler = Scaler()


        @hook("unused")
        def registered():
            return 1


        @jit
        def unused_kernel():
            return 5


        def scale():
            shared.launch()
            return scaler.apply()


        def unused():
            unused_kernel[1]()
            return sizes.SPARE
    """,
    "lib/ops/plan.py": """
        from clock import spend

        plans = {}


        def make_plan():
            return int(open("table.txt").read()) + 7


        def plan():
            spend(1e-4)
            return plans.get("one") or plans.setdefault("one", make_plan())
    """,
    "tests/conftest.py": """
        import pytest


        @pytest.fixture(scope="session")
        def device():
            return "cpu"
    """,
    "tests/test_ops.py": """
        import pytest

        import lib


        def test_add(perf, device):
            perf(lambda: lib.route("add"))


        def test_scale(perf, device):
            perf(lambda: lib.route("scale"))


        @pytest.mark.parametrize("size", [1, 2])
        def test_plan(perf, size):
            perf(lambda: lib.route("plan"))


        @pytest.mark.skip(reason="later")
        def test_skipped(perf):
            pass
    """,
    "tests/test_apart.py": """
        import subprocess
        import sys
        import threading

        import lib
        from clock import spend


        def test_thread(perf):
            thread = threading.Thread(target=lib.ROUTES["scale"])
            thread.start()
            thread.join()
            perf(lambda: spend(1e-4))


        def test_process(perf):
            subprocess.run([sys.executable, "-S", "-c", "pass"])
            perf(lambda: spend(1e-4))
    """,
    ".github/perfgate.yml": "affected: auto\n",
}
ALL = "add plan[1] plan[2] scale skipped thread"


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorded")
    project = Project(folder).write(FILES)
    project.commit()
    assert project.check().status == 0
    [kept] = (folder / "kept").glob("perfgate/records-*/*")
    return keeping.nearest(kept, tree_with(tmp_path_factory.mktemp("tree"), {}))


def tree_with(folder, files):
    tree = Tree("after", "", folder, {}, Config(), built_in=folder)
    for name, text in ({name: textwrap.dedent(text) for name, text in FILES.items()} | files).items():
        if text is not None:
            (tree.root / name).parent.mkdir(parents=True, exist_ok=True)
            (tree.root / name).write_bytes(text if isinstance(text, bytes) else text.encode())
            tree.files[name] = _digest(tree.root / name)
    return tree


def edited(name, old, new):
    text = textwrap.dedent(FILES[name])
    assert old in text
    return {name: text.replace(old, new)}


def affected(record, changes):
    """Without the test that starts a process, which any edit to code affects."""
    names = (test.partition("::test_")[2] for test in record.tests if changes.affects(test))
    return " ".join(sorted(name for name in names if name != "process"))


ADD, SCALE, TESTS = "lib/ops/add.py", "lib/ops/scale.py", "tests/test_ops.py"
OWN = "add plan[1] plan[2] scale skipped"
EDITS = {
    "a variable's name": (edited(ADD, "programs", "count"), ""),
    "a docstring": (edited(ADD, "Adds.", "Adds two."), ""),
    "a function that is only listed": (edited(SCALE, "return sizes.SPARE", "return 0"), ""),
    "its kernel": (edited(SCALE, "return 5", "return 6"), ""),
    "a method that is not called": (edited(SCALE, '"scales"', '"multiplies"'), ""),
    "a file that is not loaded": (edited("tools/release.py", "1", "2"), ""),
    "a stub of types": (edited("lib/native.pyi", "None", "int"), ""),
    "a new file of tests": ({"tests/test_new.py": "def test_it(): pass"}, ""),
    "a new test": (edited(TESTS, "def test_add", "def test_more(perf):\n    pass\n\n\ndef test_add"), ""),
    "an operator": (edited(ADD, "1000", "2000"), "add"),
    "a kernel": (edited(ADD, "x +", "x -"), "add"),
    "a kernel's callee": (edited("lib/shared.py", "return 0", "return 1"), "add"),
    "a method": (edited(SCALE, "self.FACTOR *", "self.FACTOR +"), "scale thread"),
    "a shared helper": (edited("lib/shared.py", "spend(cost)", "spend(2 * cost)"), "add scale thread"),
    "what an earlier test has cached": (edited("lib/ops/plan.py", "+ 7", "+ 8"), "plan[1] plan[2]"),
    "a test": (edited(TESTS, 'route("scale")', 'route("add")'), "scale"),
    "its parameters": (edited(TESTS, "[1, 2]", "[1, 2, 3]"), "plan[1] plan[2]"),
    "a skip": (edited(TESTS, '@pytest.mark.skip(reason="later")\n', ""), "skipped"),
    "a mark for a file": (edited(TESTS, "import lib\n", "import lib\npytestmark = []\n"), OWN),
    "a removed file of tests": ({"tests/test_apart.py": None}, "thread"),
    "a test file that sets the library up": (edited(TESTS, "import lib\n", "import lib\nlib.MODE = 1\n"), ALL),
    "a body that leaves state behind": (edited(ADD, "    shared.launch()", "    shared.MODE = 1"), ALL),
    "a body that imports": (edited(ADD, "    shared.launch()", "    from lib import more"), ALL),
    "an annotation": (edited(ADD, "(BLOCK=BLOCK):", "(BLOCK: int = BLOCK) -> None:"), ALL),
    "a default": (edited("lib/shared.py", "cost=1e-4", "cost=2e-4"), ALL),
    "a constant": (edited("lib/sizes.py", "SPARE = 1", "SPARE = 2"), ALL),
    "a new function": (edited(ADD, "def add(", "def spare():\n    pass\n\n\ndef add("), ALL),
    "a new method": (edited(SCALE, "    def describe", "    def spare(self): pass\n    def describe"), ALL),
    "the order of imports": (edited(SCALE, "shared, sizes", "sizes, shared"), ALL),
    "a class's attribute": (edited(SCALE, "FACTOR = 2", "FACTOR = 3"), ALL),
    "a session's fixture": (edited("tests/conftest.py", '"cpu"', '"gpu"'), ALL),
    "a new hook": (
        edited("tests/conftest.py", "import pytest\n", "import pytest\ndef pytest_configure(): pass\n"),
        ALL,
    ),
    "a decorator's code": (edited("lib/compiler.py", "getsource", "getsourcelines"), ALL),
    "a registration": (edited(SCALE, '@hook("unused")', '@hook("add")'), ALL),
    "a statement that runs on import": (edited("lib/patches.py", "", "import gc\ngc.disable()\n"), ALL),
    "an import for its effects": (edited("lib/__init__.py", "from lib import patches\n", ""), ALL),
    "a file that is read": ({"table.txt": "4\n"}, ALL),
    "a new module": ({"lib/plugin.py": ""}, ALL),
    "a new module that is named like a benchmark": ({"lib/perf_tables.py": ""}, ALL),
    "a new conftest.py": ({"conftest.py": ""}, ALL),
    "a removed module": ({"lib/patches.py": None}, ALL),
    "a removed module that was not loaded": ({"lib/more.py": None}, ALL),
    "a file of another kind": ({"lib/kernels.cu": ""}, ALL),
    "the configuration": ({".github/perfgate.yml": "affected: auto\nthreshold: 50%\n"}, ALL),
    "a syntax error": (edited(ADD, "def add(", "def add(("), ALL),
}


@pytest.mark.parametrize(("files", "tests"), EDITS.values(), ids=list(EDITS))
def test_an_edit_affects_the_tests_that_depend_on_it(record, tmp_path, files, tests):
    changes = Changes(record, tree_with(tmp_path, files))
    assert affected(record, changes) == tests
    assert changes.affects("tests/test_apart.py::test_process")
    assert changes.affects("tests/test_ops.py::test_with_no_record")
    assert bool(changes.doubt) == (tests == ALL)


def test_a_kernel_that_no_import_leads_to_affects_every_test(record, tmp_path):
    modules = {name: file for name, file in record.modules.items() if name != "lib.shared"}
    tree = tree_with(tmp_path, edited("lib/shared.py", "return 0", "return 1"))
    assert affected(record, Changes(msgspec.structs.replace(record, modules=modules), tree)) == ALL


SOURCE = textwrap.dedent(FILES[ADD])
COSMETIC = {
    "a comment": edited(ADD, "one a tile", "one for each tile"),
    "layout": edited(ADD, "ceil(1000 / BLOCK)", "ceil(\n        (1_000 / BLOCK),\n    )"),
    "Windows' line ends and mark": {ADD: b"\xef\xbb\xbf" + SOURCE.replace("\n", "\r\n").encode()},
    "another encoding": {ADD: f"# coding: latin-1\n# \xe9\n{SOURCE}".encode("latin-1")},
    "a document": {"README.md": "Faster.\n", "docs/speed.png": ""},
    "baselines": {"baselines/box/test_ops.json": "", "baselines/box/signatures/test_ops.json": ""},
}


@pytest.mark.parametrize("files", COSMETIC.values(), ids=list(COSMETIC))
def test_a_cosmetic_edit_affects_nothing(record, tmp_path, files):
    changes = Changes(record, tree_with(tmp_path, files))
    assert changes.is_cosmetic
    assert len(record.tests) == 7
    assert not any(map(changes.affects, record.tests))


@pytest.mark.parametrize(("rest", "is_alike"), [("", True), ("syntax of a newer Python", False)])
def test_files_act_alike_on_import_only_if_they_can_be_read(tmp_path, rest, is_alike):
    trees = [tree_with(tmp_path / size, {"lib/more.py": f"SIZE = {size}\n{rest}"}) for size in "12"]
    assert do_the_same_on_import(*trees, {"more.py"}) is is_alike
