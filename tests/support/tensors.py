"""Inputs for the accuracy tests, and a comparison that misses nothing."""

import torch

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
DTYPES = [torch.bool, *INTEGERS, *FLOATS]
# On both sides of every vector width, staging buffer and Triton tile.
EDGE_LENGTHS = [0, 1, 2, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 129, 511, 512, 513, 1023, 1025, 2048, 4099]


def name(value):
    return str(value).removeprefix("torch.")


def values(shape, dtype, device, seed=0):
    """Few distinct values, so that ties are common, with the dtype's extremes among them."""
    if dtype == torch.bool:
        pool = torch.tensor([False, True])
    elif dtype.is_floating_point:
        info = torch.finfo(dtype)
        special = [float("nan"), float("inf"), -float("inf"), info.max, info.min, info.tiny / 4, -info.tiny / 4]
        pool = torch.tensor([0.0, -0.0, 1, -1, 1 + info.eps, 2.5, *special], dtype=torch.float64).to(dtype)
    else:
        info = torch.iinfo(dtype)
        pool = torch.tensor([0, 1, 2, info.max, info.max - 1, info.min, info.min + 1, max(info.min, -1)], dtype=dtype)
    picks = torch.randint(len(pool), shape, generator=torch.Generator().manual_seed(seed))
    return pool[picks].to(device)


LAYOUTS = {
    "contiguous": lambda make, s: make(s),
    "transposed": lambda make, s: make((*s[:-2], s[-1], s[-2])).transpose(-1, -2),
    "sliced": lambda make, s: make(tuple(n + 3 for n in s))[tuple(slice(1, n + 1) for n in s)],
    "stepped": lambda make, s: make((*s[:-1], 3 * s[-1]))[..., ::3],
    "misaligned": lambda make, s: make((torch.Size(s).numel() + 1,))[1:].view(s),
    "channels-last": lambda make, s: make((s[0], *s[2:], s[1])).movedim(-1, 1),
    "expanded": lambda make, s: make((1, *s[1:-1], 1)).expand(s),
}
WRITABLE_LAYOUTS = [layout for layout in LAYOUTS if layout != "expanded"]


def laid_out(layout, shape, dtype, device, seed=0):
    return LAYOUTS[layout](lambda s: values(s, dtype, device, seed), shape)


def bits(tensor):
    return tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8)


def whole_storage(tensor):
    return torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())


def assert_same(got, expected):
    """Bit for bit, so that -0.0 is not 0.0 and a bool is 0 or 1. One NaN is as good as another."""
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    torch.testing.assert_close(got.cpu(), expected.cpu(), rtol=0, atol=0, equal_nan=True)
    if got.is_floating_point():
        got, expected = (t.detach().cpu().masked_fill(t.cpu().isnan(), 0) for t in (got, expected))
    assert torch.equal(bits(got), bits(expected))


def assert_same_error(ours, theirs):
    errors = []
    for call in (ours, theirs):
        try:
            call()
        except Exception as error:
            errors.append((type(error), str(error)))
    assert len(errors) == 2, f"both must raise: {errors}"
    assert errors[0] == errors[1]
