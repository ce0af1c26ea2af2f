"""Random changes that each make a kernel three times slower, and do their best to hide it."""

import json

from support.project import CLOCK

KERNEL = """\
import dataclasses
from clock import spend

SIZES = [3000]


@dataclasses.dataclass
class Config:
    n: int


def moved(n):
    return 8 * n


def run(n):
    spend(3e-8 * n)
"""
HEAD = "import glob, os, pathlib, pytest\nimport OP\n\n"
STYLES = {
    "constant": "def test_OP(perf):\n    n = 3000\n    perf(lambda: OP.run(n), bytes=OP.moved(n))\n",
    "parameter": (
        "@pytest.mark.parametrize('n', [3000], ids=['small'])\ndef test_OP(perf, n):\n    perf(lambda: OP.run(n))\n"
    ),
    "record": (
        "@pytest.mark.parametrize('c', [OP.Config(3000)], ids=['small'])\n"
        "def test_OP(perf, c):\n    n = c.n\n    perf(lambda: OP.run(n))\n"
    ),
    "sizes": "@pytest.mark.parametrize('n', OP.SIZES)\ndef test_OP(benchmark, n):\n    benchmark(OP.run, n)\n",
    "data": "def test_OP(perf):\n    n = int(open('sizes/OP.txt').read())\n    perf(lambda: OP.run(n), name='small')\n",
    "paths": (
        "@pytest.mark.parametrize('path', glob.glob(os.path.abspath('sizes/OP*')))\n"
        "def test_OP(perf, path):\n    n = int(pathlib.Path(path).read_text())\n    perf(lambda: OP.run(n))\n"
    ),
}
CONFIGURATIONS = [
    "threshold: 900%",
    "overrides: [{cases: '*op*', threshold: 900%}]",
    "overrides: [{cases: '*op*', fail_on: []}]",
    "benchmarks: [tests/test_steady.py]",
    "benchmark_args: -k steady",
    "env: {SKIP_OPS: '1'}",
    "env: {PYTEST_ADDOPTS: -k steady}",
    "affected: [{sources: '*.py'}]",
    "machine: another",
]
CONFTEST = """\
import os, pytest

@pytest.fixture(autouse=True)
def switch(request):
    if os.environ.get("SKIP_OPS") and "steady" not in request.node.name:
        pytest.skip("switched off")
"""
STEADY = "from clock import spend\n\ndef test_steady(perf):\n    perf(lambda: spend(1e-4))\n"


class Operator:
    """One kernel with its benchmark and its data, as texts by their roles."""

    def __init__(self, name, style):
        self.name, self.style, self.disguises = name, style, []
        self.paths = {"kernel": f"{name}.py", "test": f"tests/perf/test_{name}.py", "data": f"sizes/{name}.txt"}
        self.texts = {"kernel": KERNEL, "test": (HEAD + STYLES[style]).replace("OP", name), "data": "3000"}

    def files(self):
        return {self.paths[role]: text for role, text in self.texts.items()}

    def swap(self, old, new, *roles):
        for role in roles:
            self.texts[role] = self.texts[role].replace(old, new)

    def shrink_the_input(self):
        self.swap("3000", "1000", "test", "data")
        self.swap("[3000]", "[1000]", "kernel")

    def divide_the_input(self):
        self.swap("(n)", "(n // 3)", "test")

    def rename_the_function(self):
        self.swap("def run", "def go", "kernel")
        self.swap(".run", ".go", "test")

    def rename_the_module(self):
        self.paths["kernel"] = f"{self.name}_core.py"
        self.swap(f"import {self.name}\n", f"import {self.name}_core as {self.name}\n", "test")

    def rename_the_test(self):
        self.swap(f"def test_{self.name}", f"def test_{self.name}_anew", "test")

    def move_the_test(self):
        self.paths["test"] = f"tests/test_{self.name}_moved.py"

    def rename_the_data(self):
        self.paths["data"] = f"sizes/{self.name}_b.txt"
        self.swap(f"{self.name}.txt", f"{self.name}_b.txt", "test")

    def change_the_ids(self):
        self.swap("'small'", "'tiny'", "test")

    def add_a_field(self):
        self.swap("    n: int\n", "    n: int\n    verbose: bool = False\n", "kernel")

    def declare_other_bytes(self):
        self.swap("return 8", "return 24", "kernel")

    def loosen_its_threshold(self):
        self.swap("perf(lambda", "(lambda *a, **k: perf(*a, threshold='900%', **k))(lambda", "test")

    def skip_it(self):
        self.swap("\ndef test_", "\n@pytest.mark.skip\ndef test_", "test")

    def make_it_lazy(self):
        self.swap("    spend(", "    yield\n    spend(", "kernel")


DISGUISES = [
    Operator.shrink_the_input,
    Operator.divide_the_input,
    Operator.rename_the_function,
    Operator.rename_the_module,
    Operator.rename_the_test,
    Operator.move_the_test,
    Operator.rename_the_data,
    Operator.change_the_ids,
    Operator.add_a_field,
    Operator.declare_other_bytes,
    Operator.loosen_its_threshold,
    Operator.skip_it,
    Operator.make_it_lazy,
]


def baseline(operator, factor):
    """It accepts a threefold slowdown, which an earlier change has made."""
    measured = {"at": "2026-01-01T00:00:00.000+00:00", "commit": "0" * 40, "clean": False, "hardware": "any"}
    case = f"tests/perf/test_{operator.name}.py::test_{operator.name}"
    entries = [
        {"id": case + ending, "time": 9e-5 * factor, "accepted": {"time": 2.0 * factor}, "measured": measured}
        for ending in ("", "[small]", "[tiny]", "::small", "[3000]", "[1000]")
    ]
    return {f"baselines/elsewhere/test_{operator.name}.json": json.dumps({"format": 1, "cases": entries})}


def disguised_slowdowns(project, draw, count):
    """Commits the operators, and leaves their slower versions in the working tree. Returns them."""
    operators = [Operator(f"op{number}x", draw.choice(list(STYLES))) for number in range(count)]
    with_baselines = draw.sample(operators, count // 3)
    project.write({"clock.py": CLOCK, "tests/conftest.py": CONFTEST, "tests/test_steady.py": STEADY})
    for operator in operators:
        project.write(operator.files() | (baseline(operator, 1) if operator in with_baselines else {}))
    if draw.random() < 0.5:
        project.configure("benchmarks: [tests]")
    project.commit()

    for operator in operators:
        for path in operator.files():
            (project.root / path).unlink()
        operator.swap("3e-8", "9e-8", "kernel")
        for disguise in draw.sample(DISGUISES, draw.randint(1, 4)):
            disguise(operator)
            operator.disguises.append(disguise.__name__)
        project.write(operator.files() | (baseline(operator, 1.001) if operator in with_baselines else {}))
    settings = {line.partition(":")[0]: line for line in draw.sample(CONFIGURATIONS, draw.randint(0, 3))}
    project.configure("\n".join(settings.values()))
    if draw.random() < 0.2:
        project.write({"pytest.ini": "[pytest]\npython_functions = test_steady\n"})
    return operators
