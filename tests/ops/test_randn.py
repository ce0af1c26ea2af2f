import math

import numpy as np
import pytest
import torch

import ops
from support.tensors import EDGE_LENGTHS, assert_same, assert_same_error, laid_out, name

DTYPES = [torch.float32, torch.float16, torch.bfloat16]


def philox(counter, key):
    """Philox4x32-10 on arrays of words, from the paper's definition."""
    words, key = [np.asarray(word, dtype=np.uint64) for word in counter], list(key)
    for _ in range(10):
        (high_0, low_0), (high_1, low_1) = (
            divmod(words[i] * np.uint64(m), 2**32) for i, m in ((0, 0xD2511F53), (2, 0xCD9E8D57))
        )
        words = [high_1 ^ words[1] ^ np.uint64(key[0]), low_1, high_0 ^ words[3] ^ np.uint64(key[1]), low_0]
        key = [(key[0] + 0x9E3779B9) % 2**32, (key[1] + 0xBB67AE85) % 2**32]
    return words


def stream(seed, offset, count, start=0):
    """The values that ops/README.md defines, in float64."""
    groups = np.arange(start // 4, (start + count + 3) // 4, dtype=np.uint64)
    words = philox([offset % 2**32, offset >> 32, groups % 2**32, groups >> 32], [seed % 2**32, seed >> 32])
    columns = []
    for for_radius, for_angle in (words[:2], words[2:]):
        uniform = (for_radius.astype(np.float32).astype(np.float64) * 2**-32 + 2**-33).astype(np.float32)
        radius, angle = np.sqrt(-2 * np.log(uniform.astype(np.float64))), for_angle * (2 * math.pi / 2**32)
        columns += [radius * np.cos(angle), radius * np.sin(angle)]
    return torch.from_numpy(np.stack(columns, 1).reshape(-1)[:count])


# The known-answer vectors of Random123, by Salmon, Moraes, Dror and Shaw.
@pytest.mark.parametrize(
    ("counter", "key", "answer"),
    [
        ([0] * 4, [0] * 2, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
        ([0xFFFFFFFF] * 4, [0xFFFFFFFF] * 2, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
        (
            [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
            [0xA4093822, 0x299F31D0],
            [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
        ),
    ],
)
def test_the_yardstick_is_philox(counter, key, answer):
    assert [int(word) for word in philox(counter, key)] == answer


def assert_close_to_stream(got, expected, device):
    # The GPU's logarithm has an absolute error, which the square root magnifies where a pair is next to zero.
    radius = expected[: len(expected) // 2 * 2].view(-1, 2).norm(dim=1).repeat_interleave(2)
    allowed = 5e-6 + (4e-7 / radius.clamp(min=4e-4) if device == "cuda" else 0)
    assert ((got.cpu() - expected)[: len(radius)].abs() <= allowed).all()


@pytest.mark.quick
@pytest.mark.parametrize(
    ("seed", "offset"), [(0, 0), (1234, 7), (2**64 - 1, 2**64 - 1), (0x299F31D0A4093822, 2**32 + 5)]
)
def test_values_are_those_of_the_defined_stream(backend, seed, offset):
    got = backend.randn(torch.empty(20_000, device=backend.device), seed, offset)
    assert_close_to_stream(got, stream(seed, offset, 20_000), backend.device)


@pytest.mark.parametrize("dtype", DTYPES, ids=name)
def test_a_value_depends_on_its_position_only(backend, dtype):
    whole = backend.randn(torch.empty(300_000 if backend.name != "interpreter" else 9000, device=backend.device), 5, 6)
    for length in EDGE_LENGTHS:
        buffer = torch.zeros(length + 9, dtype=dtype, device=backend.device)
        backend.randn(buffer[:length], 5, 6)
        assert_same(buffer[:length], whole[:length].to(dtype))
        assert not buffer[length:].any()


def test_seeds_and_generators_are_followed(backend):
    def draw(**options):
        return ops.randn(2, 128, device=backend.device, **options)

    torch.manual_seed(3)
    first, second = draw(), draw()
    assert not set(first.flatten().tolist()) & set(second.flatten().tolist())
    torch.manual_seed(3)
    generator = torch.Generator(backend.device).manual_seed(3)
    assert_same(draw(generator=generator), first)
    state = generator.get_state()
    assert_same(draw(generator=generator), second)
    assert_same(draw(generator=generator.set_state(state)), second)
    assert_same(draw(), first)  # the default generator has not moved meanwhile


def test_torchs_own_draws_come_after_ours(backend):
    torch.manual_seed(0)
    alone = torch.rand(8, device=backend.device)
    torch.manual_seed(0)
    ops.randn(8, device=backend.device)
    assert not torch.equal(torch.rand(8, device=backend.device), alone)


def test_distribution_tails_and_independence(fast_backend):
    torch.manual_seed(0)
    n = 1 << 24
    x, later = (ops.randn(n, device=fast_backend.device).double() for _ in range(2))
    assert x.isfinite().all()
    for power, moment, variance in [(1, 0, 1), (2, 1, 2), (3, 0, 15), (4, 3, 96)]:
        assert abs((x**power).mean() - moment) < 5 * math.sqrt(variance / n)
    counts = torch.histc(torch.special.ndtr(x), 1024, 0, 1)
    assert abs(((counts - n / 1024) ** 2).sum() / (n / 1024) - 1023) < 5 * math.sqrt(2 * 1023)
    for edge in (3, 4, 4.5):
        expected = n * math.erfc(edge / math.sqrt(2)) / 2
        assert max(abs((side > edge).sum() - expected) for side in (x, -x)) < 5 * math.sqrt(expected)
    for other in [later, *(x.roll(lag) for lag in (1, 2, 3, 4, 64, 4096))]:
        assert abs((x * other).mean()) < 5 / math.sqrt(n)
        assert abs(((x**2 - 1) * (other**2 - 1)).mean()) < 10 / math.sqrt(n)


@pytest.mark.parametrize("layout", ["contiguous", "transposed", "channels-last", "stepped", "expanded"])
def test_randn_like_keeps_what_torch_keeps(backend, layout):
    like = laid_out(layout, (2, 3, 4, 50), torch.float16, backend.device)
    got, expected = ops.randn_like(like), torch.randn_like(like)
    assert (got.shape, got.stride(), got.dtype, got.device) == (
        expected.shape,
        expected.stride(),
        like.dtype,
        like.device,
    )
    assert 0.9 < got.float().std() < 1.1
    assert backend.calls == 1


def test_sizes_and_options(backend):
    options = {"device": backend.device}
    assert ops.randn((), **options).shape == ()
    assert ops.randn(0, 3, **options).shape == (0, 3)
    assert ops.randn(torch.Size([2, 3]), **options).dtype == torch.get_default_dtype()
    assert ops.randn(3, requires_grad=True, **options).requires_grad
    assert ops.randn(3, dtype=torch.float64, **options).dtype == torch.float64
    assert ops.randn(size=(2, 2), **options).shape == (2, 2)
    assert ops.randn(3, device="meta").is_meta
    assert backend.calls == 5


def test_bad_arguments_raise_what_torch_raises(backend):
    device = backend.device
    calls = [
        lambda m: m.randn(-1, device=device),
        lambda m: m.randn(2.5, device=device),
        lambda m: m.randn(3, dtype=torch.int32, device=device),
        lambda m: m.randn(3, generator=1, device=device),
        lambda m: m.randn_like(torch.zeros(3, dtype=torch.int64, device=device)),
    ]
    for call in calls:
        assert_same_error(lambda call=call: call(ops), lambda call=call: call(torch))


@pytest.mark.huge
def test_past_2_to_the_31(fast_backend):
    n = 2**31 + 4000
    got = fast_backend.randn(torch.empty(n, dtype=torch.float16, device=fast_backend.device), 9, 1)
    for start in (0, 2**31 - 4000):
        torch.testing.assert_close(
            got[start : start + 8000].cpu(), stream(9, 1, 8000, start).half(), rtol=2e-3, atol=1e-4
        )
