"""`perf` under plain pytest: one call, and the comparison with the reference."""

import contextlib
import platform
import re

import numpy as np
import pytest
import torch

from perfgate.worker.benchmark import BenchmarkError

NAN, INF = float("nan"), float("inf")


def test_it_calls_once_in_order_and_returns_the_result(perf):
    events = []

    @contextlib.contextmanager
    def context():
        events.append("enter")
        yield
        events.append("exit")

    def record(name):
        return lambda: events.append(name) or 42

    assert perf(record("fn"), reference=record("reference"), setup=record("setup"), context=context) == 42
    assert events == ["setup", "enter", "fn", "exit", "setup", "reference"]


@pytest.mark.parametrize("array", [torch.tensor, np.array])
def test_a_failure_shows_the_largest_error_and_where_it_is(perf, array):
    said = "2 of 4 elements differ (float"
    with pytest.raises(
        AssertionError, match=re.escape(said) + r".*largest error 3 at \[1, 0\]: 6.0, but the reference gives 3.0"
    ):
        perf(lambda: array([[1.0, 2.5], [6.0, 4.0]]), reference=lambda: array([[1.0, 2.0], [3.0, 4.0]]))


@pytest.mark.parametrize(
    ("dtype", "within", "beyond"),
    [
        (torch.float16, 1e-3, 3e-3),
        (torch.bfloat16, 1e-2, 4e-2),
        (torch.float32, 1e-6, 1e-5),
        (torch.float64, 5e-8, 1e-6),
    ],
)
def test_tolerances_follow_the_dtype_unless_given(perf, dtype, within, beyond):
    def scaled(error):
        return lambda: torch.tensor([128 * (1 + error)], dtype=dtype)

    perf(scaled(within), reference=scaled(0), name="within")
    perf(scaled(beyond), reference=scaled(0), rtol=0.1, name="relaxed")
    with pytest.raises(AssertionError, match="1 of 1 elements differ"):
        perf(scaled(beyond), reference=scaled(0))


@pytest.mark.parametrize(
    ("result", "expected", "said"),
    [
        (torch.tensor([NAN]), torch.tensor([1.0]), "largest error inf"),
        (torch.tensor([1.0]), torch.tensor([INF]), "largest error inf"),
        (torch.tensor([-INF]), torch.tensor([INF]), "largest error inf"),
        (torch.tensor([2**62]), torch.tensor([2**62 + 1]), "1 of 1 elements"),
        (torch.tensor([True]), torch.tensor([False]), "1 of 1 elements"),
        (torch.tensor([1j]), torch.tensor([-1j]), "largest error 2"),
        (torch.zeros(1), torch.zeros(3), "shape (1,); the reference has (3,)"),
        (torch.zeros(1).half(), torch.zeros(1), "dtype torch.float16"),
        (np.zeros(2), torch.zeros(2), "is a ndarray"),
        (np.zeros(2), 0.0, "is a ndarray"),
        ({"a": (1, torch.ones(2))}, {"a": (1, torch.zeros(2))}, "result['a'][1]: 2 of 2"),
        ({"a": 1}, {"b": 1}, "lacks the reference's key 'b'"),
        ([1], [1, 2], "has 1 items"),
        (np.array(["a", "b"]), np.array(["a", "c"]), "is 'b'"),
        (0.3001, 0.3, "is 0.3001"),
        (None, 1, "is None"),
    ],
)
def test_wrong_results(perf, result, expected, said):
    with pytest.raises(AssertionError, match=re.escape(said)):
        perf(lambda: result, reference=lambda: expected)


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.tensor([NAN, INF, -0.0]),
        lambda: torch.zeros(0, 3),
        lambda: torch.eye(3).to_sparse(),
        lambda: torch.ones(2, requires_grad=True) * 2,
        lambda: torch.ones(2).to(torch.float8_e4m3fn),
        lambda: torch.ones(2, 3).max(1),
        lambda: np.float32(NAN),
        lambda: np.array([[True, False]]).T,
        lambda: [0.5] * 20,
        lambda: [NAN, "text", {1}, b"x", 10**400],
    ],
)
def test_right_results(perf, make):
    assert type(perf(make, reference=make)) is type(make())


@pytest.mark.parametrize("library", [torch, np])
def test_an_element_that_was_never_written_cannot_hold_a_stale_answer(perf, library):
    if library is torch and platform.machine() == "aarch64":
        pytest.skip("torch does not use glibc's malloc here")
    x = library.ones(5000)

    def drops_its_last_element():
        x * 2  # leaves the right answer in the block that is handed out next
        out = library.empty_like(x)
        out[:-1] = 2
        return out

    with pytest.raises(AssertionError, match=r"1 of 5,000 elements differ.* at \[4999\]"):
        perf(drops_its_last_element, reference=lambda: x * 2)


def test_a_reference_that_overwrites_the_result_cannot_repair_it(perf):
    out = torch.zeros(3)
    with pytest.raises(AssertionError, match="3 of 3"):
        perf(lambda: out, reference=lambda: out.fill_(1).clone())


def test_results_that_prove_nothing_need_a_check(perf):
    x, items = torch.zeros(3), []
    for name, call in {
        "None": lambda: None,
        "tensor": lambda: x.fill_(1),
        "view": lambda: [x[1:]],
        "list": lambda: items,
    }.items():
        with pytest.raises(BenchmarkError, match="check="):
            perf(call, reference=call, name=name)
    perf(lambda: x.fill_(1), reference=lambda: x.fill_(1), check=lambda result: (result == 1).all())


def test_a_check_gets_what_it_asks_for(perf):
    seen = []
    checks = [lambda: seen.append(()), lambda a: seen.append((a,)), lambda a, b: seen.append((a, b))]
    for number, check in enumerate(checks):
        perf(lambda: 1, reference=lambda: 2, check=check, name=str(number))
    assert seen == [(), (1,), (1, 2)]
    for number, check in enumerate([lambda result: False, torch.equal, torch.testing.assert_close]):
        with pytest.raises(AssertionError, match="check="):
            perf(lambda: torch.ones(2), reference=lambda: torch.zeros(2), check=check, name=f"failing {number}")


@pytest.mark.parametrize(
    ("keywords", "said"),
    [
        ({"reference": 3}, "reference must be callable"),
        ({"cache": "hot"}, "'cold' or 'warm'"),
        ({"bytes": -1}, "bytes must be"),
        ({"flops": NAN}, "flops must be"),
        ({"threshold": 5}, "5 is not a percentage"),
        ({"check": lambda a, b: True}, "when there is a reference"),
    ],
)
def test_bad_keywords(perf, keywords, said):
    with pytest.raises(BenchmarkError, match=said):
        perf(lambda: 1, **keywords)


def test_two_calls_need_two_names(perf):
    perf(lambda: 1)
    with pytest.raises(BenchmarkError, match="twice without a name"):
        perf(lambda: 1)
