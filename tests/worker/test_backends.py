"""JAX, Numba and the libraries that only speak a protocol, on the CPU."""

import collections
import ctypes
import dataclasses
import random
import struct
import sys
import types

import jax
import jax.numpy as jnp
import numpy as np
import pyarrow as pa
import pytest
import torch

from perfgate import compare_functions
from perfgate.worker.backends import arrays, library_of
from perfgate.worker.backends.cuda.cupti import _demangled, read_record
from perfgate.worker.benchmark import BenchmarkError, Target
from perfgate.worker.calls import lazy, seeds
from perfgate.worker.compat import jax as private
from perfgate.worker.frontends.fixture import Perf
from perfgate.worker.kernels.numba import _digest_of


class Interface:
    def __init__(self, values):
        self._values = np.asarray(values)

    @property
    def __array_interface__(self):
        return self._values.__array_interface__


MAKERS = {"JAX": jnp.asarray, "Arrow": pa.array, "an array interface": Interface}
X = np.linspace(1, 2, 600, dtype="float32")


@pytest.mark.parametrize("make", MAKERS.values(), ids=list(MAKERS))
def test_a_result_may_be_one_ulp_from_its_reference_and_no_more(make):
    Perf()(lambda: make(np.nextafter(X, np.float32(9))), reference=lambda: make(X.copy()))
    with pytest.raises(AssertionError, match="600 of 600 elements differ"):
        Perf()(lambda: make(X * 1.01), reference=lambda: X.copy())


@pytest.mark.parametrize("make", MAKERS.values(), ids=list(MAKERS))
def test_a_result_is_held_against_the_before_sides(make):
    [case] = compare_functions(lambda: make(X), lambda: make(X + 1), threshold="9000%").cases
    assert "result differs from the before side's" in case.changed


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float32", "float8_e4m3fn", "float8_e5m2", "complex64"])
def test_each_library_has_the_same_epsilons(name):
    tensor = torch.zeros(1, dtype=getattr(torch, name))
    assert arrays.epsilon(jnp.zeros(1, name)) == arrays.epsilon(tensor) == torch.finfo(tensor.dtype).eps


class Pointer:
    """A deep copy of it has the same memory."""

    def __init__(self, values):
        self._interface = values.__array_interface__

    @property
    def __array_interface__(self):
        return self._interface


HOLDERS = {
    "list": lambda out: [out],
    "dict": lambda out: {"out": out},
    "named tuple": collections.namedtuple("Named", "out"),
    "dataclass": dataclasses.make_dataclass("Record", ["out"], frozen=True),
    "dataclass without eq": dataclasses.make_dataclass("Record", ["out"], eq=False),
    "ordered dict": lambda out: collections.OrderedDict(out=out),
    "read-only dict": lambda out: types.MappingProxyType({"out": out}),
    "iterator": lambda out: (item for item in [out]),
}


@pytest.mark.parametrize("wrap", HOLDERS.values(), ids=list(HOLDERS))
def test_a_reference_cannot_overwrite_a_result_of_an_unknown_library(wrap):
    values = np.zeros(9)
    out = Pointer(values)

    def write(value):
        values[:] = value
        return wrap(out)

    with pytest.raises(AssertionError, match="9 of 9 elements differ"):
        Perf()(lambda: write(1), reference=lambda: write(2))
    Perf()(lambda: write(2), reference=lambda: write(2))


@pytest.mark.parametrize("wrap", HOLDERS.values(), ids=list(HOLDERS))
def test_a_reference_cannot_overwrite_a_tensor_that_has_no_deep_copy(wrap):
    out = torch.zeros(9, requires_grad=True) * 1

    def write(value):
        out.detach().fill_(value)
        return out

    with pytest.raises(AssertionError, match="9 of 9 elements differ"):
        Perf()(lambda: wrap(write(1)), reference=lambda: wrap(write(2).clone()))


def test_a_check_is_not_given_a_result_that_the_reference_has_overwritten():
    values = np.zeros(9)
    out = Pointer(values)

    def write(value):
        values[:] = value
        return out

    with pytest.raises(BenchmarkError, match="the reference overwrites result"):
        Perf()(lambda: write(1), reference=lambda: write(2), check=np.array_equal)
    Perf()(lambda: write(2), reference=lambda: write(2), check=np.array_equal)


def test_a_call_is_not_over_until_its_arrays_are_ready():
    x, power = jnp.ones((700, 700)), jax.jit(lambda x: x @ x @ x)
    target = Target(lambda: {"deep": [power(x)]}, None, None)
    assert [call()["deep"][0].is_ready() for call in (target.call, target.call, lambda: target.fn())] == [True] * 3


def test_a_call_is_not_over_until_the_arrays_in_its_own_pytree_are_ready():
    class Box:
        def __init__(self, value):
            self.value = value

    jax.tree_util.register_pytree_node(Box, lambda box: ([box.value], None), lambda _, parts: Box(*parts))
    x, power = jnp.ones((700, 700)), jax.jit(lambda x: Box(x @ x @ x))
    target = Target(lambda: [power(x)], None, None)
    assert [target.call()[0].value.is_ready() for _ in range(3)] == [True] * 3


@pytest.mark.parametrize("filler", [0.5, jnp.ones(1), (jnp.ones(1),)], ids=["numbers", "arrays", "tuples"])
def test_an_array_at_the_end_of_a_long_list_is_waited_for(filler, monkeypatch):
    last, awaited = jnp.ones(2), []
    monkeypatch.setattr(library_of(last), "wait_for", awaited.append)
    Target(lambda: [*[filler] * 3000, last], None, None).call()
    assert any(array is last for array in awaited)


def test_random_keys_are_waited_for():
    keys = jax.random.split(jax.random.key(0))
    assert lazy.is_lazy(keys)
    assert lazy.finish(keys) is keys


def test_a_result_may_hold_itself_where_jax_is_imported():
    ring = []
    ring += [ring, ring]
    assert Perf()(lambda: ring) is ring


def test_an_input_may_be_donated():
    step, state = jax.jit(lambda x: x * 2, donate_argnums=0), {}
    result = Perf()(lambda: step(state["x"]), setup=lambda: state.update(x=jnp.ones(9)), check=lambda y: y[0] == 2)
    assert result.tolist() == [2] * 9


def test_a_step_may_be_donated_its_own_last_result():
    def stepping():
        step, state = jax.jit(lambda x: x / 2 + 1, donate_argnums=0), [jnp.ones(999)]

        def call():
            state[0] = step(state[0])
            return state[0]

        return call

    [case] = compare_functions(stepping(), stepping(), threshold="9000%").cases
    assert (case.verdict in ("error", "wrong"), case.changed) == (False, "")


def test_jaxs_peak_memory_counts_a_programs_temporaries():
    x, library = jnp.ones(1 << 18), library_of(jnp.ones(1))
    lean, wasteful = jax.jit(lambda x: x * 2), jax.jit(lambda x: jnp.sort(jnp.tile(x, 8))[: len(x)])
    lean(x), wasteful(x)
    assert private.missing() == []
    assert library.peak_of(lambda: lean(x)) == x.nbytes
    assert library.peak_of(lambda: wasteful(x)) >= 9 * x.nbytes


@pytest.mark.parametrize("name", ["torch", "jax", "cupy"])
def test_a_project_may_block_a_librarys_import(name, monkeypatch):
    monkeypatch.setitem(sys.modules, name, None)
    with seeds.undisturbed():
        seeds.seed()
    assert Perf()(lambda: X * 2, reference=lambda: X + X).shape == X.shape


def test_a_failure_leaves_the_generators_undisturbed_and_is_not_masked(monkeypatch):
    def draw():
        return random.random(), np.random.rand(), float(torch.rand(1))

    def refuse():
        raise RuntimeError("the GPU is unusable")

    monkeypatch.setattr(library_of(jnp.ones(1)), "keep_random_state", lambda: refuse)
    seeds.seed()
    expected = draw()
    seeds.seed()
    with pytest.raises(KeyError), seeds.undisturbed():
        raise KeyError(draw())
    assert draw() == expected
    with pytest.raises(RuntimeError, match="unusable"), seeds.undisturbed():
        pass


def test_a_kernel_keeps_its_mangled_name_without_libstdcxx(monkeypatch):
    def refuse(name):
        raise OSError(f"{name}: cannot open shared object file")

    monkeypatch.setattr(ctypes, "CDLL", refuse)
    assert [_demangled(name) for name in (b"_Z4fillPf", b"fill")] == ["_Z4fillPf", "fill"]


def test_a_kernels_record_is_read_as_cupti_lays_it_out():
    name = ctypes.create_string_buffer(b"_Z4copyPf")
    fields = [10, 0, 0, 32, 0, 0, 1000, 3500, 0, 0, 0, 7, 8, 1, 1, 128, 2, 1, 64, 1024, 0, 0, 99, 0]
    event = read_record(struct.pack("IBBHIIQQQIII8iIIIqP", *fields, ctypes.addressof(name)), 0)
    assert (event["name"], event["dur"]) == ("copy(float*)", 2.5)
    launch = {"grid": [8, 1, 1], "block": [128, 2, 1], "registers per thread": 32, "shared memory": 1088}
    assert event["args"] == {"correlation": 99, **launch}


def test_jax_and_numba_compile_once_a_side(project, tmp_path):
    kernels = f"""
        import jax, numba
        from numba.core import event
        from clock import spend

        def compiled(name):
            open({str(tmp_path / "compiled")!r}, "a").write(name + " ")

        class Passes(event.Listener):
            on_start = lambda self, seen: "native_lowering" in seen.data["name"] and compiled(seen.data["qualname"])
            on_end = lambda self, seen: None

        event.register("numba:run_pass", Passes())
        jax.monitoring.register_event_listener(lambda name, **_: name.endswith("cache_misses") and compiled("jax"))

        @numba.njit
        def doubled(n):
            return 2 * n

        @numba.njit
        def factorial(n):
            return 1 if n < 2 else n * factorial(n - 1)

        @numba.njit
        def both(n):
            return doubled(n) + factorial(n)

        @numba.guvectorize(["void(int64[:], int64[:])"], "(n)->()")
        def total(items, out):
            out[0] = items.sum()

        tripled = jax.jit(lambda n: 3 * n)

        def run():
            spend(1e-4)
            return doubled(3), both(3), tripled(3)
        """
    project.write({"kernels.py": kernels, "tests/test_work.py": "import kernels\ndef test_it(perf): perf(kernels.run)"})
    project.commit()
    assert project.edit_harmlessly("kernels.py").check().verdicts == {"test_it": "unchanged"}
    names = (tmp_path / "compiled").read_text().split()
    assert (names.count("doubled"), names.count("total"), names.count("jax")) == (2, 2, 1)


@pytest.mark.parametrize(
    ("one", "other"),
    [("lambda: 1", "lambda: 2"), ("lambda n=1: n", "lambda n=2: n"), ("lambda: np.sin(1)", "lambda: np.cos(1)")],
)
def test_numbas_key_tells_callees_of_the_same_bytecode_apart(one, other):
    def key_with(callee):
        names = {"__name__": "bench", "np": np}
        names["inner"] = eval(callee, names)
        return _digest_of(eval("lambda: inner()", names))

    assert key_with(one) == key_with(one) != key_with(other)


def test_numbas_kept_code_is_not_used_with_other_globals(empty):
    script = """
        import sys, numba
        from torch.utils.benchmark import Timer

        SIZE = int(sys.argv[1])

        @numba.njit
        def inner():
            return SIZE

        @numba.njit
        def size():
            return inner()

        assert size() == SIZE
        Timer("size()", globals={"size": size}).timeit(1)
        """
    empty.write({"bench.py": script}).configure("scripts: [bench.py 1, bench.py 2]\nthreshold: 900%").commit()
    assert [case["verdict"] for case in empty.check().result["cases"]] == ["unchanged"] * 2
