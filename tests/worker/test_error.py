"""A result's error against its reference in float64, inside one process."""

import math

import numpy as np
import pytest
import torch

from perfgate.worker.benchmark import Benchmark, Target
from perfgate.worker.calls import reach, state
from perfgate.worker.checks.call import checked_call
from perfgate.worker.checks.probes import probe
from perfgate.worker.checks.probes.caller import Caller
from perfgate.worker.checks.widening import in_float64


def benchmark_of(fn, reference=None):
    return Benchmark(Target(fn, None, None), reference and Target(reference, None, None))


def examined(fn, reference=None):
    return checked_call(benchmark_of(fn, reference)).examined


def randn(*shape, dtype=torch.bfloat16):
    return torch.randn(shape, generator=torch.Generator().manual_seed(shape[0])).to(dtype)


def through_views_and_in_place(x):
    total = torch.zeros(2, 64, dtype=x.dtype)
    for row in x:
        total[1].add_(row)
    return total.t()[:, 1].to(x.dtype)


def test_views_and_writes_in_place_are_widened():
    x = randn(300, 64)
    with in_float64([]) as wide_of:
        result = through_views_and_in_place(x)
    assert result.dtype == torch.bfloat16
    torch.testing.assert_close(wide_of(result), x.double().sum(0), rtol=1e-12, atol=1e-12)


def test_a_leafs_gradient_is_not_rounded():
    x = randn(1000).requires_grad_()
    with in_float64([]) as wide_of:
        x.sin().sum().backward()
    torch.testing.assert_close(wide_of(x.grad), x.detach().double().cos(), rtol=1e-12, atol=0)


@pytest.mark.parametrize("library", ["torch", "numpy"])
def test_a_result_that_is_better_than_a_sloppy_reference_is_right(perf, library):
    x = randn(2000, 64, dtype=torch.float16)
    if library == "torch":
        fn, reference = (lambda: x.sum(0)), (lambda: through_views_and_in_place(x))
    else:
        x = x.numpy()
        fn, reference = (lambda: x.sum(0, dtype="f4").astype("f2")), (lambda: sum(x))
    [error] = examined(fn, reference).errors
    assert error.whole < 0.3 * error.epsilon < 4 * error.epsilon < error.reference_whole
    perf(fn, reference=reference)


def test_one_wrong_element_in_a_million_is_found(perf):
    x = np.ones(10**6, dtype=np.float16)
    with pytest.raises(AssertionError, match=r"1 of 1,000,000 elements differ.* at \[777777\]"):
        perf(lambda: np.where(np.arange(10**6) == 777_777, x * 1.125, x), reference=lambda: x * 1)


def test_zeros_do_not_pass_for_small_answers(perf):
    x = torch.full((1000,), 1e-6)
    with pytest.raises(AssertionError, match="all zeros"):
        perf(lambda: torch.zeros(1000), reference=lambda: x * 2)


def test_python_floats_are_floats(perf):
    perf(lambda: 0.1 + 0.2, reference=lambda: 0.3, name="one")
    perf(lambda: {"sum": sum([0.1] * 10)}, reference=lambda: {"sum": math.fsum([0.1] * 10)}, name="inside")
    perf(lambda: [n * 0.1 for n in range(50)], reference=lambda: [n / 10 for n in range(50)], name="many")
    with pytest.raises(AssertionError, match=r"result\[49\] is 5.0; the reference gives 4.9"):
        perf(lambda: [n / 10 for n in (*range(49), 50)], reference=lambda: [n / 10 for n in range(50)], name="wrong")


@pytest.mark.parametrize("seed", range(20))
def test_a_sum_that_is_small_by_luck_is_not_wrong_unless_it_is(perf, seed):
    x = np.random.default_rng(seed).standard_normal(100_000, dtype=np.float32)
    x[-1] -= x.sum(dtype=float) - 0.01

    def reference():
        return x.sum(dtype=float).astype(x.dtype)

    perf(lambda: x[::-1].copy().sum(), reference=reference, name="reordered")
    with pytest.raises(AssertionError, match="1 of 1 elements differ"):
        perf(lambda: x[:-1].sum(), reference=reference, name="short")


def test_the_reference_sees_the_inputs_as_they_were_and_the_test_as_they_are(perf):
    x = np.arange(-2.0, 3.0)
    with pytest.raises(AssertionError, match="2 of 5 elements differ"):
        perf(lambda: np.abs(x, out=x).copy(), reference=lambda: np.maximum(x, 0))
    assert x.tolist() == [2, 1, 0, 1, 2]


def test_gradients_are_compared_and_left_as_the_call_made_them(perf):
    x = torch.ones(3, requires_grad=True)
    perf(lambda: (2 * x).sum().backward(), reference=lambda: (x + x).sum().backward(), name="right")
    assert x.grad.tolist() == [2, 2, 2]
    with pytest.raises(AssertionError, match=r"x\.grad: 3 of 3"):
        perf(lambda: (3 * x).sum().backward(), reference=lambda: (x + x).sum().backward(), name="wrong")


def test_tolerances_apply_to_gradients_too(perf):
    x = torch.ones(3, requires_grad=True)
    perf(lambda: (2.1 * x).sum().backward(), reference=lambda: (x + x).sum().backward(), rtol=0.1, name="within")
    x.grad = None
    with pytest.raises(AssertionError, match=r"x\.grad.*3 of 3"):
        perf(lambda: (3 * x).sum().backward(), reference=lambda: (x + x).sum().backward(), rtol=0.1, name="beyond")


@pytest.mark.parametrize("answer", [[True, False], (False,), {"y": False}, [], iter([np.array([True, False])])])
def test_a_check_that_answers_for_each_output_fails_on_any(perf, answer):
    with pytest.raises(AssertionError, match="check= returned False"):
        perf(lambda: 1, check=lambda result: answer)


def test_what_cannot_be_widened_or_copied_is_said(monkeypatch):
    x = np.ones(10, dtype=np.float32)

    def insisting():
        assert x.dtype == np.float32, "only float32"
        return x * 2

    assert "does not run in float64: AssertionError: only float32" in examined(lambda: x + x, insisting).limits[0]
    monkeypatch.setattr(state, "has_room", lambda tensors, times: False)
    found = examined(lambda: x + x, lambda: x * 3)
    assert [limit.rpartition(": ")[2] for limit in found.limits] == ["copies of its inputs do not fit in memory"] * 2
    assert found.errors[0].is_mismatch


@pytest.mark.filterwarnings("ignore:(?s).*Overriding")  # torch says so once a process, in whichever test comes first
@pytest.mark.parametrize("has_input", [True, False])
def test_a_project_that_replaces_torchs_operators_is_not_probed_with_them(has_input):
    x, library = torch.ones(2000), torch.library.Library("aten", "IMPL")
    try:
        library.impl("mul.Tensor", lambda *args: pytest.fail("the gate ran the project's operator"), "CPU")
        found = examined((lambda: x + 1) if has_input else lambda: torch.ones(2000))
    finally:
        library._destroy()
    assert found.limits == [
        "only a sample of its result is compared, and it is not probed: the project has replaced torch's operators"
    ]


def test_inputs_are_found_wherever_the_callable_holds_them_and_probes_leave_them_as_they_were():
    layer, batch = torch.nn.Linear(4, 4), {"x": (torch.ones(4), torch.arange(4))}
    originals = [*layer.parameters(), *batch["x"]]
    copies = [tensor.detach().clone() for tensor in originals]

    def fn(scale=np.ones(1)):  # noqa: B008
        return layer(batch["x"][0])[batch["x"][1]] * float(scale[0])

    names = {held.name for held in reach.arrays_of([fn], lambda file: False)}
    assert names == {"layer.weight", "layer.bias", "batch['x'][0]", "batch['x'][1]", "defaults[0]"}
    probed = probe(Caller(benchmark_of(fn), fn(), lambda file: False))
    assert (set(probed.followed), probed.flaws) == (names - {"batch['x'][1]"}, [])
    assert all(now is was for now, was in zip([*layer.parameters(), *batch["x"]], originals, strict=True))
    assert all(map(torch.equal, originals, copies))


@pytest.mark.parametrize("library", [np, torch])
@pytest.mark.parametrize(
    "dtype", ["bool", "uint8", "int32", "int64", "float16", "float32", "float64", "complex64", "complex128"]
)
@pytest.mark.parametrize("shape", [(), (0, 3), (700,), (40, 30)])
def test_every_kind_of_array_is_examined_and_found_right(library, dtype, shape):
    x = library.ones(shape, dtype=getattr(library, dtype))
    x = x.T if len(shape) == 2 else x

    def fn():
        out = library.empty_like(x)
        out[...] = x
        return out

    benchmark = benchmark_of(fn, lambda: library.asarray(x, copy=True))
    checked = checked_call(benchmark)
    probed = probe(Caller(benchmark, checked.result, lambda file: False))
    assert (checked.mismatch, checked.examined.flaws, checked.examined.limits, probed.flaws) == (None, [], [], [])
    assert not any(error.whole for error in checked.examined.errors)
    assert not any(variation.mismatch for variation in probed.variations)
