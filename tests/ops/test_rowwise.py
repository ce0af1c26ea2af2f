import ctypes.util

import numpy as np
import pytest
import torch

import ops
from support.tensors import EDGE_LENGTHS, LAYOUTS, WRITABLE_LAYOUTS, assert_same, laid_out, name, values, whole_storage

DTYPES = [torch.float32, torch.float16, torch.bfloat16]
prepack = torch.ops.quantized.embedding_bag_byte_prepack
unpack = torch.ops.quantized.embedding_bag_byte_unpack


def table(shape):
    generator = torch.Generator().manual_seed(0)
    return torch.randn(shape, generator=generator) * 10 ** torch.randn((*shape[:-1], 1), generator=generator)


fmaf = ctypes.CDLL(ctypes.util.find_library("m")).fmaf
fmaf.restype, fmaf.argtypes = ctypes.c_float, [ctypes.c_float] * 3


def exactly_unpacked(packed, dtype=torch.float32):
    """By the C library's fused multiply-add."""
    trailer = packed.cpu()[..., -8:].clone(memory_format=torch.contiguous_format).view(torch.float32).numpy()
    values = np.vectorize(fmaf, [np.float32])(packed.cpu()[..., :-8].numpy(), trailer[..., :1], trailer[..., 1:])
    return torch.from_numpy(values).to(dtype)


@pytest.mark.quick
@pytest.mark.parametrize("dtype", DTYPES, ids=name)
def test_dequantize_at_every_edge_length(backend, dtype):
    for columns in [*EDGE_LENGTHS[1:], 12, 56] if backend.name != "cuda" else [56, 513]:
        packed = prepack(table((5, columns)))
        assert_same(ops.dequantize_rowwise(packed.to(backend.device), dtype), exactly_unpacked(packed, dtype))


@pytest.mark.parametrize("dtype", DTYPES, ids=name)
def test_quantize_gives_torchs_bytes(backend, dtype):
    for columns in EDGE_LENGTHS[1:] if backend.name != "cuda" else [1, 56, 4099]:
        x = table((5, columns)).to(dtype)
        assert_same(ops.quantize_rowwise(x.to(backend.device)), prepack(x.float()))


def test_torch_reads_what_we_pack_and_we_read_what_it_packs(backend):
    x = table((3, 40, 64))
    packed = ops.quantize_rowwise(x.to(backend.device))
    restored = ops.dequantize_rowwise(packed).cpu()
    torch.testing.assert_close(restored, unpack(packed.cpu()))
    assert ((restored - x).abs() <= 0.501 * (x.amax(-1, keepdim=True) - x.amin(-1, keepdim=True)) / 255).all()


@pytest.mark.parametrize("dtype", DTYPES, ids=name)
@pytest.mark.parametrize("columns", [40, 43])
def test_any_scale_and_bias(backend, dtype, columns):
    codes = torch.randint(256, (200, columns), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    codes[:, 0] = 0
    packed = torch.cat([codes, values((200, 2), torch.float32, "cpu").view(torch.uint8)], 1)
    expected = exactly_unpacked(packed, dtype)
    assert_same(ops.dequantize_rowwise(packed.to(backend.device), dtype), expected)
    with backend.handing_over():
        assert_same(ops.dequantize_rowwise((-packed.to(backend.device))._neg_view(), dtype), expected)


def test_constant_rows_and_special_values_pack_alike_everywhere(backend):
    x = torch.cat([torch.zeros(1, 40), -torch.zeros(1, 40), torch.full((1, 40), 3.5), table((3, 40))])
    x[3, 5], x[4, 39] = float("nan"), float("inf")
    packed = ops.quantize_rowwise(x.to(backend.device))
    assert_same(ops.dequantize_rowwise(packed)[:3], x[:3] + 0.0)
    with backend.handing_over():
        assert_same(packed, ops.quantize_rowwise((-x)._neg_view()))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_strided_inputs(backend, layout):
    shape = (2, 3, 2, 600)
    x = LAYOUTS[layout](lambda s: table(s).to(backend.device), shape)
    packed = ops.quantize_rowwise(x)
    assert_same(packed, prepack(x.cpu().contiguous()))
    if layout == "expanded":
        strided = packed[:1].expand(packed.shape)
    else:
        strided = laid_out(layout, packed.shape, torch.uint8, backend.device).copy_(packed)
    assert_same(ops.dequantize_rowwise(strided, torch.float16), exactly_unpacked(strided, torch.float16))


@pytest.mark.parametrize("layout", WRITABLE_LAYOUTS)
def test_out_is_written_and_nothing_around_it(backend, layout):
    shape = (2, 3, 2, 72)
    packed = prepack(table(shape))
    got, expected = (laid_out(layout, shape, torch.float32, backend.device) for _ in range(2))
    assert ops.dequantize_rowwise(packed.to(backend.device), out=got) is got
    expected.copy_(exactly_unpacked(packed))
    assert torch.equal(whole_storage(got), whole_storage(expected))
    assert (backend.calls, got._version) == (1, expected._version)


def test_one_row_no_rows_and_no_columns(backend):
    row = table((9,))
    assert_same(ops.dequantize_rowwise(ops.quantize_rowwise(row.to(backend.device))), exactly_unpacked(prepack(row)))
    assert ops.quantize_rowwise(torch.zeros(0, 5, device=backend.device)).shape == (0, 13)
    for shape, expected in [((0, 13), (0, 5)), ((3, 8), (3, 0))]:
        assert ops.dequantize_rowwise(torch.zeros(shape, dtype=torch.uint8, device=backend.device)).shape == expected


def test_bad_arguments_name_their_cause(backend):
    packed = torch.zeros(3, 12, dtype=torch.uint8, device=backend.device)
    out = torch.zeros(3, 4, device=backend.device)
    calls = [
        (lambda: ops.dequantize_rowwise(packed[:, :7]), RuntimeError, "need 8 or more"),
        (lambda: ops.dequantize_rowwise(packed[0, 0]), RuntimeError, "need 8 or more"),
        (lambda: ops.dequantize_rowwise(packed.char()), RuntimeError, "must be torch.uint8"),
        (lambda: ops.dequantize_rowwise(packed, torch.float64), RuntimeError, "dtype must be"),
        (lambda: ops.dequantize_rowwise(packed, out=out[:2]), RuntimeError, r"shape \(3, 4\)"),
        (lambda: ops.dequantize_rowwise(packed, out=out.half()), RuntimeError, "has .*float16"),
        (lambda: ops.dequantize_rowwise(packed, out=out[:1].expand(3, 4)), RuntimeError, "single memory location"),
        (lambda: ops.dequantize_rowwise(packed, out=3), TypeError, "out must be a Tensor"),
        (lambda: ops.dequantize_rowwise(b"bytes"), TypeError, "packed must be a Tensor"),
        (lambda: ops.quantize_rowwise(packed), RuntimeError, "x must be torch.float32"),
        (lambda: ops.quantize_rowwise(out[:, :0]), RuntimeError, "need 1 or more"),
    ]
    with backend.handing_over():
        for call, kind, message in calls:
            with pytest.raises(kind, match=message):
                call()


@pytest.mark.parametrize("dtype", DTYPES, ids=name)
@pytest.mark.parametrize("columns", [7, 17, 56, 110, 171, 500, 4101, 4104])
def test_many_adjoining_rows(fast_backend, dtype, columns):
    for rows in (700, 3_000_000 // columns):
        x = torch.randn(rows, columns).to(dtype)
        assert_same(ops.quantize_rowwise(x.to(fast_backend.device)), prepack(x.float()))


@pytest.mark.parametrize("columns", [1, 3, 17, 110, 264])
def test_a_row_in_several_turns_keeps_its_own_range(backend, columns):
    x = table((2000 // columns, columns)).abs() + 1  # so that a stray zero would be the least
    expected = prepack(x)
    assert_same(ops.quantize_rowwise(x.to(backend.device)), expected)
    assert_same(ops.dequantize_rowwise(expected.to(backend.device)), exactly_unpacked(expected))
