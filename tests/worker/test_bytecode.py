"""Finding the functions that a callable runs, and moving their code."""

import dis
import functools
import sys
from types import ModuleType

import pytest

from perfgate.worker.compat import python
from perfgate.worker.isolation import bytecode

SOURCE = """
import contextlib, functools, json

def leaf(x): return x
def default(): pass
def listed(): pass
def unused(): pass

@functools.lru_cache
def cached(): pass

@contextlib.contextmanager
def wrapped(): yield

class Base:
    def __call__(self): return TABLE["key"][0]()

class Model(Base):
    @property
    def size(self): return json.dumps(cached())

TABLE = {"key": [listed]}

def work(model, then=default):
    with wrapped():
        return leaf(model())

def constants():
    return 1000, -0.0, (10**30, "text", None), (lambda: 2000)()

def loop():
    for step in range(100):
        leaf(step)
"""


@pytest.fixture
def module(monkeypatch):
    monkeypatch.delitem(sys.modules, "torch._dynamo", raising=False)
    monkeypatch.setattr(bytecode, "_held", [])
    module = ModuleType("kernels")
    exec(SOURCE, vars(module))
    return module


def names(root):
    return [function.__name__ for function in bytecode.functions_of(root)]


def test_it_finds_what_a_callable_names_or_holds_and_no_librarys_functions(module):
    found = names(functools.partial(lambda kernels, model: kernels.work(model), module, module.Model()))
    assert sorted(found) == ["<lambda>", "__call__", "cached", "default", "leaf", "listed", "size", "work", "wrapped"]


def test_the_search_runs_none_of_an_objects_code():
    asked = []

    class Lazy:
        def __getattribute__(self, name):
            asked.append(name)

    class LazyModule(Lazy, ModuleType):
        pass

    held = [Lazy(), LazyModule("lazy")]
    assert "__getattribute__" in names(lambda: held)
    assert not asked


def test_the_search_keeps_the_nearest_of_very_many():
    chain = [lambda: None]
    for _ in range(1000):
        chain.append(lambda inner=chain[-1]: inner())
    assert bytecode.functions_of(chain[-1]) == chain[::-1][:200]


@pytest.mark.skipif(python.has_a_jit(), reason="code stays where it is under Python's JIT")
def test_code_and_constants_move_and_mean_the_same(module):
    code, old = module.constants.__code__, module.constants()
    bytecode.move([module.constants])
    moved, new = module.constants.__code__, module.constants()
    assert (moved, repr(new)) == (code, repr(old))
    assert moved is not code
    assert moved.co_consts is not code.co_consts
    assert not any(one is other for one, other in zip(old, new, strict=True))
    assert new[2][1] is old[2][1]


@pytest.mark.skipif(sys.version_info < (3, 11), reason="it specialises no calls")
def test_calls_of_a_moved_function_are_still_specialised(module):
    bytecode.move([module.loop, module.leaf])
    for _ in range(20):
        module.loop()
    assert "CALL_PY_EXACT_ARGS" in [one.opname for one in dis.get_instructions(module.loop, adaptive=True)]


def test_code_stays_where_torch_may_have_compiled_it(module, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch._dynamo", ModuleType("torch._dynamo"))
    code = module.leaf.__code__
    bytecode.move([module.leaf])
    assert module.leaf.__code__ is code
