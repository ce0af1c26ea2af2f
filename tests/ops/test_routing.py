import pytest
import torch

import ops
from support.tensors import assert_same, assert_same_error


@pytest.fixture
def routed(fast_backend):
    with fast_backend.handing_over():
        yield fast_backend


def test_torchs_calls_reach_ops_inside_the_block_only(routed):
    x, index = torch.randn(4, 5, device=routed.device), torch.randint(5, (4, 9), device=routed.device)
    y = x.flip(0)
    calls = [
        lambda: x.gather(1, index),
        lambda: torch.logical_xor(x, y),
        lambda: x.clone().fill_(2),
        lambda: x.round().scatter_add_(1, index, index.float()),
        *(
            lambda f=f, other=other: f(x, other)
            for other in (y, 0.5)
            for f in (torch.lt, torch.le, torch.gt, torch.ge, torch.eq, torch.ne)
        ),
    ]
    for call in calls:
        before = routed.calls
        expected = call()
        with ops.enabled():
            got = call()
        call()
        assert routed.calls == before + 1
        assert_same(got, expected)


def test_randn_gives_the_values_of_ops(routed):
    def draws(module):
        torch.manual_seed(1)
        generator = torch.Generator(routed.device).manual_seed(2)
        first = module.randn(3, 50, device=routed.device, dtype=torch.float16)
        return [first, module.randn_like(first), module.randn(9, device=routed.device, generator=generator)]

    with ops.enabled():
        got = draws(torch)
    assert routed.calls == 3
    for pair in zip(got, draws(ops), strict=True):
        assert_same(*pair)


def test_a_model_trains_unchanged(routed):
    torch.manual_seed(0)
    layer = torch.nn.Linear(8, 6, device=routed.device)
    x, labels = torch.randn(16, 8, device=routed.device), torch.randint(6, (16, 1), device=routed.device)

    def gradient():
        scores = layer(x).log_softmax(1)
        scores = scores.clone()
        scores[:2].fill_(0)
        loss = (scores.gather(1, labels) * (labels > 1)).sum()
        return torch.autograd.grad(loss, layer.weight)[0]

    expected = gradient()
    with ops.enabled():
        assert_same(gradient(), expected)
    assert routed.calls >= 3


def test_what_ops_does_not_take_still_works_and_errors_are_torchs(routed):
    def bad():
        torch.zeros(4, dtype=torch.float16, device=routed.device).fill_(1e6)

    def bad_when_routed():
        with ops.enabled():
            bad()

    assert_same_error(bad_when_routed, bad)
    with ops.enabled():
        numbers = torch.tensor([1j, 2], device=routed.device)
        assert (numbers == 1j).tolist() == [True, False]
        assert (numbers.real > torch.tensor(1)).tolist() == [False, True]
        assert torch.randn(2, dtype=torch.float64, device=routed.device).dtype == torch.float64
        assert ops.gather(numbers, 0, torch.tensor([1], device=routed.device)).tolist() == [2]


def test_blocks_nest_and_leave_an_earlier_enable_alone(routed):
    x = torch.zeros(3, device=routed.device)
    ops.enable()
    try:
        ops.enable()
        with ops.enabled():
            pass
        x.fill_(1)
        assert routed.calls == 1
    finally:
        ops.disable()
    x.fill_(2)
    assert routed.calls == 1
    with pytest.raises(ValueError, match="not 'mps'"):
        ops.enable("mps")
