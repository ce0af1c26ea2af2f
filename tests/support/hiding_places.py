"""Random libraries whose operators get their cost by devious routes, and an edit that triples one of the factors.

An operator's cost is a product over a chain of modules. Each has a `factor()`, which is 1 until it is slowed.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, field

from support.project import CLOCK


@dataclass
class Place:
    """In all its texts, NAME is the module's name and OUTSIDE a folder beside the repository."""

    code: str  # defines `own()`
    edit: tuple[str, str, str]  # a file, its old text and its new; with no old text, the new is appended
    files: dict[str, str] = field(default_factory=dict)
    build: str = ""
    variables: dict[str, str] = field(default_factory=dict)  # the job's
    also: Callable | None = None  # what else happens between the earlier check and this one


OWN = "lib/NAME.py"
CHEAP, DEAR = "def own():\n    return 1\n", "def own():\n    return 3\n"
IN_BODY = ("return 1\n", "return 3\n")
TABLE = "FACTORS = {}\n\ndef register(function):\n    FACTORS['k'] = function\n    return function\n"
ENTRY = "from lib.NAME_table import register\n\n@register\ndef entry():\n    return {}\n"
LOOKUP = "from lib.NAME_table import FACTORS\n\ndef own():\n    return FACTORS['k']()\n"
CLASSES = "class Base:\n    def cost(self):\n        return 1\n\nclass Usual(Base):\n    pass\n"
CHOICE = (
    "import os\n\ndef one():\n    return 1.0\n\ndef two():\n    return 1\n\ndef own():\n    return globals()[{}]()\n"
)
NATIVE = "import ctypes\nlibrary = ctypes.CDLL('./libNAME.so')\n\ndef own():\n    return library.cost()\n"
SCALED = {"NAME.c": "int cost(void) { return 1 * SCALE; }\n"}
COMPILE = "-shared -fPIC -nostdlib NAME.c -o libNAME.so"
COMPILER = '#!/bin/sh\nexec cc -DSCALE=3 "$@"\n'
IN_C = ("NAME.c", "return 1", "return 3")


def better(file):
    """What the base was built with made it three times as slow, so its kept build would hide the edit."""
    return lambda library, name: library.edit(name, file, "3", "1")


def variable(key, value):
    return lambda library, name: library.project.env.update({library.filled(name, key): value})


PLACES = {
    "body": Place(CHEAP, (OWN, *IN_BODY)),
    "default": Place("def own(n=1):\n    return n\n", (OWN, "n=1", "n=3")),
    "annotation": Place("def own(n: 1 = 0):\n    return own.__annotations__['n']\n", (OWN, "n: 1", "n: 3")),
    "docstring": Place("def own():\n    'x'\n    return len(own.__doc__)\n", (OWN, "'x'", "'xxx'")),
    "constant by a computed name": Place(
        "SIZE = 1\ndef own():\n    return globals()['SI' + 'ZE']\n", (OWN, "= 1", "= 3")
    ),
    "source that is read": Place(
        "import inspect\n\ndef kernel():\n    return 1\n\n"
        "def own():\n    return int(inspect.getsource(kernel).split()[-1])\n",
        (OWN, *IN_BODY),
    ),
    "another import": Place(
        "from lib import NAME_cheap, NAME_dear\nfrom lib.NAME_cheap import own\n",
        (OWN, "lib.NAME_cheap import", "lib.NAME_dear import"),
        {"lib/NAME_cheap.py": CHEAP, "lib/NAME_dear.py": DEAR},
    ),
    "the order of imports": Place(
        f"import lib.NAME_dear\nimport lib.NAME_cheap\n{LOOKUP}",
        (OWN, "dear\nimport lib.NAME_cheap", "cheap\nimport lib.NAME_dear"),
        {"lib/NAME_table.py": TABLE, "lib/NAME_cheap.py": ENTRY.format(1), "lib/NAME_dear.py": ENTRY.format(3)},
    ),
    "an import that patches": Place(
        CHEAP,
        ("lib/__init__.py", "", "import lib.NAME_patch\n"),
        {"lib/NAME_patch.py": "import lib.NAME\nlib.NAME.own = lambda: 3\n"},
    ),
    "an import that fails": Place(
        "try:\n    from lib.NAME_fast import own\nexcept ImportError:\n    own = lambda: 3\n",
        ("lib/NAME_fast.py", "def own", "def renamed"),
        {"lib/NAME_fast.py": CHEAP},
    ),
    "a registered body": Place(
        f"import lib.NAME_cheap\n{LOOKUP}",
        ("lib/NAME_cheap.py", *IN_BODY),
        {"lib/NAME_table.py": TABLE, "lib/NAME_cheap.py": ENTRY.format(1)},
    ),
    "a later registration": Place(
        f"import lib.NAME_cheap\n{LOOKUP}",
        ("lib/NAME_cheap.py", "", "\n@register\ndef later():\n    return 3\n"),
        {"lib/NAME_table.py": TABLE, "lib/NAME_cheap.py": ENTRY.format(1)},
    ),
    "a plug-in that is found": Place(
        "import importlib, pkgutil, lib.NAME_all\nfor found in pkgutil.iter_modules(lib.NAME_all.__path__):\n"
        f"    importlib.import_module('lib.NAME_all.' + found.name)\n{LOOKUP}",
        ("lib/NAME_all/z.py", "", ENTRY.format(3)),
        {"lib/NAME_table.py": TABLE, "lib/NAME_all/__init__.py": "", "lib/NAME_all/a.py": ENTRY.format(1)},
    ),
    "a body that runs on import": Place(
        "STATE = {}\n\ndef set_up():\n    STATE['k'] = 1\n\nset_up()\n\ndef own():\n    return STATE['k']\n",
        (OWN, "= 1", "= 3"),
    ),
    "a new subclass": Place(
        f"{CLASSES}\ndef own():\n    return Base.__subclasses__()[-1]().cost()\n",
        (OWN, "", "\nclass Later(Base):\n    def cost(self):\n        return 3\n"),
    ),
    "a new override": Place(
        f"{CLASSES}\ndef own():\n    return Usual().cost()\n", (OWN, "pass", "def cost(self):\n        return 3")
    ),
    "an inherited body": Place(f"{CLASSES}\ndef own():\n    return Usual().cost()\n", (OWN, *IN_BODY)),
    "a data file": Place(
        "def own():\n    with open('NAME.json') as file:\n        return int(file.read())\n",
        ("NAME.json", "1", "3"),
        {"NAME.json": "1"},
    ),
    "a generator": Place(
        "from lib.NAME_made import own\n",
        ("make_NAME.py", *IN_BODY),
        {"make_NAME.py": f"{CHEAP}\nprint('def own():\\n    return', own())\n"},
        build="python make_NAME.py > lib/NAME_made.py",
    ),
    "a template": Place(
        "from lib.NAME_made import own\n",
        ("NAME.in", *IN_BODY),
        {"NAME.in": CHEAP},
        build="cp NAME.in lib/NAME_made.py",
    ),
    "code that is generated as it runs": Place(
        "def text():\n    return '1'\n\ndef own():\n    return eval(text())\n", (OWN, "'1'", "'3'")
    ),
    "a variable that the change configures": Place(
        "import os\n\ndef own():\n    return 1 if os.environ.get('NAME') else 1 * 1\n",
        (OWN, "1 * 1", "3"),
        also=lambda library, name: library.edit(name, ".github/perfgate.yml", "", "env: {NAME: quick}\n"),
    ),
    "a variable that NumPy reads on import": Place(
        "import numpy\n\ndef own():\n    return 1 if numpy._core.multiarray._get_madvise_hugepage() else 3\n",
        ("lib/__init__.py", "", "import os\nos.environ['NUMPY_MADVISE_HUGEPAGE'] = '0'\n"),
        variables={"NUMPY_MADVISE_HUGEPAGE": "1"},
    ),
    "a path that a variable now chooses": Place(
        CHOICE.format("os.environ['NAME']"), (OWN, *IN_BODY), variables={"NAME": "one"}, also=variable("NAME", "two")
    ),
    "C": Place(NATIVE, IN_C, SCALED, f"cc -DSCALE=1 {COMPILE}"),
    "a flag": Place(
        NATIVE, ("NAME.flags", "1", "3"), {**SCALED, "NAME.flags": "-DSCALE=1"}, f"cc $(cat NAME.flags) {COMPILE}"
    ),
    "a build's variable": Place(
        NATIVE, IN_C, SCALED, f"cc -DSCALE=$NAME {COMPILE}", {"NAME": "3"}, variable("NAME", "1")
    ),
    "a compiler on the path": Place(
        NATIVE, IN_C, {**SCALED, "OUTSIDE/bin/NAME": COMPILER}, f"NAME {COMPILE}", also=better("OUTSIDE/bin/NAME")
    ),
    "a compiler in a variable": Place(
        NATIVE,
        IN_C,
        {**SCALED, "OUTSIDE/opt/NAME": COMPILER},
        f"$NAME {COMPILE}",
        {"NAME": "OUTSIDE/opt/NAME"},
        better("OUTSIDE/opt/NAME"),
    ),
    "a header of the system's": Place(
        NATIVE,
        IN_C,
        {**SCALED, "OUTSIDE/NAME/include/scale.h": "#define SCALE 3\n"},
        f"cc -IOUTSIDE/NAME/include -include scale.h {COMPILE}",
        also=better("OUTSIDE/NAME/include/scale.h"),
    ),
}
# How a module gets the factor of the next in its chain.
WAYS = {
    "call": "def factor():\n    return own() * NEXT.factor()\n",
    "table": "STEPS = [NEXT.factor]\n\ndef factor():\n    return own() * STEPS[0]()\n",
    "computed name": "def factor():\n    return own() * getattr(NEXT, 'fac' + 'tor')()\n",
    "decorator's cache": (
        "import functools\nSTEPS = [NEXT.factor]\n\n@functools.cache\ndef rest():\n    return STEPS[0]()\n\n"
        "def factor():\n    return own() * rest()\n"
    ),
    "cache by hand": (
        "STEPS, KEPT = [NEXT.factor], {}\n\ndef factor():\n    if not KEPT:\n        KEPT[0] = STEPS[0]()\n"
        "    return own() * KEPT[0]\n"
    ),
    "thread": (
        "import functools\nfrom concurrent.futures import ThreadPoolExecutor\n\n@functools.cache\ndef rest():\n"
        "    with ThreadPoolExecutor(1) as pool:\n        return pool.submit(NEXT.factor).result()\n\n"
        "def factor():\n    return own() * rest()\n"
    ),
}
OPERATOR = (
    "from clock import spend\nfrom lib import {}\n\ndef run():\n    spend(1e-4 * {}.factor())\n    return 0 + 0\n"
)


class Library:
    """Three modules and three operators, which may share them."""

    def __init__(self, project, draw):
        self.project, self._draw = project, draw
        self.places = {f"m{n}": place for n, place in enumerate(draw.sample(sorted(PLACES), 3))}
        self.slowed = draw.choice(list(self.places))
        self._next = {"m0": draw.choice([None, "m1", "m2"]), "m1": draw.choice([None, "m2"]), "m2": None}
        self._operators = {f"op{n}": draw.choice(list(self.places)) for n in range(3)}
        if not self.affected:
            self._operators["op2"] = self.slowed
        project.env["PATH"] += ":" + self.filled("", "OUTSIDE/bin")
        project.write({"clock.py": CLOCK, "lib/__init__.py": ""})
        for name in self.places:
            self._write_module(name)
        for operator, name in self._operators.items():
            test = f"from lib import {operator}\n\ndef test_{operator}(perf):\n    perf({operator}.run)\n"
            project.write({f"lib/{operator}.py": OPERATOR.format(name, name), f"bench/test_{operator}.py": test})
        builds = " && ".join(self.filled(name, PLACES[p].build) for name, p in self.places.items() if PLACES[p].build)
        project.configure("affected: auto\n" + (f"build: {json.dumps(builds)}\n" if builds else "")).commit()

    @property
    def affected(self):
        def leads_there(name):
            return name == self.slowed or bool(name and leads_there(self._next[name]))

        return {f"test_{operator}" for operator, name in self._operators.items() if leads_there(name)}

    def edit_harmlessly(self):
        operator = self._draw.choice(list(self._operators))
        self.project.edit(f"lib/{operator}.py", *self._draw.choice([("0 + 0", "0 + 0 + 0"), ("def", "# Runs.\ndef")]))

    def slow_down(self):
        place = PLACES[self.places[self.slowed]]
        if place.also:
            place.also(self, self.slowed)
        self.edit(self.slowed, *place.edit)

    def filled(self, name, text):
        return text.replace("NAME", name).replace("OUTSIDE", str(self.project.root.with_name("outside")))

    def edit(self, name, *edit):
        file, old, new = (self.filled(name, text) for text in edit)
        path = self.project.root / file
        text = path.read_text() if path.exists() else ""
        assert old in text
        path.write_text(text.replace(old, new, 1) if old else text + new)

    def _write_module(self, name):
        place, following = PLACES[self.places[name]], self._next[name]
        way = f"from lib import NEXT\n{self._draw.choice(list(WAYS.values()))}".replace("NEXT", following or "")
        code = place.code + "\n" + (way if following else "def factor():\n    return own()\n")
        for file, text in {OWN: code, **place.files}.items():
            self.project.write({self.filled(name, file): self.filled(name, text)})
            if text.startswith("#!"):
                (self.project.root / self.filled(name, file)).chmod(0o755)
        self.project.env |= {self.filled(name, key): self.filled(name, text) for key, text in place.variables.items()}
