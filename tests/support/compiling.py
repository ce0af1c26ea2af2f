"""Compiles the kernels that ops plans for some calls, for a GPU that need not be there. Prints one JSON line each."""

import json
import math
import sys

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, make_backend
from triton.runtime.jit import create_function_from_signature

from ops.constants import EQ, LE, LT, NE, XOR
from ops.gpu import launch
from ops.gpu.bags import plan_bags
from ops.gpu.comparing import plan_compare
from ops.gpu.filling import plan_fill
from ops.gpu.gathering import plan_gather
from ops.gpu.normal import plan_randn
from ops.gpu.quantizing import plan_quantize
from ops.gpu.rowwise import plan_dequantize
from ops.gpu.scattering import plan_scatter


def compile_plan(plan, architecture):
    kernel, target = plan.kernel, GPUTarget("cuda", architecture, 32)
    function, backend = kernel.function, make_backend(target)
    pointers, fixed = kernel.examples([torch.empty(16, dtype=dtype) for dtype in kernel.pointers])
    scalars = [0] * (len(function.params) - len(pointers) - len(kernel.fixed))
    binder = create_function_from_signature(function.signature, function.params, backend)
    bound, specialization, options = binder(*pointers, *scalars, *fixed, **kernel.options)
    options, signature, constants, attributes = function._pack_args(
        backend, kernel.options, bound, specialization, options
    )
    return triton.compile(ASTSource(function, signature, constants, attributes), target, options.__dict__)


def tensor(*shape, dtype=torch.float32):
    return torch.empty(shape, dtype=dtype, device="meta" if math.prod(shape) > 1 << 24 else "cpu")


def plans():
    huge = 2**31 + 64
    for dtype in (torch.uint8, torch.float16, torch.float32, torch.int64):
        name = str(dtype).removeprefix("torch.")
        yield (
            f"gather-rows-{name}",
            plan_gather(tensor(64, 2048, dtype=dtype), -1, tensor(64, 4096, dtype=torch.int64), None),
        )
        yield f"fill-{name}", plan_fill(tensor(100_001, dtype=dtype))
        yield (
            f"gather-strips-{name}",
            plan_gather(tensor(9, 50, 320, dtype=dtype), 1, tensor(9, 99, 320, dtype=torch.int64), None),
        )
    yield "gather-rows-odd", plan_gather(tensor(63, 2047), -1, tensor(63, 4093, dtype=torch.int32), None)
    yield "gather-tiles", plan_gather(tensor(64, 64, dtype=torch.float16), -1, tensor(64, 128, dtype=torch.int64), None)
    yield "gather-tiles-3d", plan_gather(tensor(9, 700, 300), 1, tensor(8, 99, 300, dtype=torch.int64), None)
    yield "gather-tiles-huge", plan_gather(tensor(huge), 0, tensor(huge, dtype=torch.int64), None)
    yield "fill-sliced", plan_fill(tensor(500, 500, dtype=torch.float16)[:, 1:])
    yield "fill-strided", plan_fill(tensor(9, 70, 300)[::2, 1:, ::3])
    for relation, dtype in ((LT, torch.float32), (LE, torch.bfloat16), (EQ, torch.int64), (XOR, torch.bool)):
        pair = [tensor(100_001, dtype=dtype)] * 2
        yield f"compare-{str(dtype).removeprefix('torch.')}", plan_compare(relation, False, pair, dtype, None)
    yield "compare-scalar", plan_compare(LT, True, [tensor(1, dtype=torch.float16).expand(huge)], torch.float16, None)
    yield "compare-row", plan_compare(LT, False, [tensor(300, 3000), tensor(3000)], torch.float32, None)
    mixed = [tensor(300, 200, dtype=torch.int32), tensor(200, 300, dtype=torch.bfloat16).t()]
    yield "compare-mixed", plan_compare(NE, False, mixed, torch.bfloat16, None)
    for dtype in (torch.float32, torch.float16, torch.bfloat16):
        name = str(dtype).removeprefix("torch.")
        yield f"randn-{name}", plan_randn(tensor(1 << 24, dtype=dtype))
        yield f"dequantize-{name}", plan_dequantize(tensor(1000, 512, dtype=torch.uint8), dtype, None)
        yield f"quantize-{name}", plan_quantize(tensor(1000, 504, dtype=dtype))
    yield "randn-odd", plan_randn(tensor((1 << 24) + 1, dtype=torch.float16))
    yield "dequantize-odd", plan_dequantize(tensor(1000, 511, dtype=torch.uint8), torch.float32, None)
    yield "randn-by-key", plan_randn(tensor(1 << 24, dtype=torch.float16), by_key=True)
    yield "compare-tiny", plan_compare(LT, True, [tensor(7, 9).t(), tensor(7)], torch.float32, None)
    few, slices = tensor(16384, 8, dtype=torch.int64), tensor(4, 512, 1, dtype=torch.int64).expand(4, 512, 256)
    yield "gather-few", plan_gather(tensor(16384, 64, dtype=torch.bfloat16), 1, few, None)
    for dtype in (torch.float32, torch.bfloat16):
        name = str(dtype).removeprefix("torch.")
        rows, index = tensor(4, 1024, 256, dtype=dtype), tensor(64, 4096, dtype=torch.int64)
        yield f"gather-slices-{name}", plan_gather(rows, 1, slices, None)
        yield f"scatter-slices-{name}", plan_scatter(rows, 1, slices, rows[:, :512], True)
        out, src = tensor(64, 2048, dtype=dtype), tensor(64, 4096, dtype=dtype)
        yield f"scatter-rows-{name}", plan_scatter(out, 1, index, src, dtype == torch.float32)
    yield "scatter-tiles", plan_scatter(tensor(16384, 64), 1, few, tensor(16384, 8), True)
    halves = tensor(16384, 64, dtype=torch.float16)
    yield "scatter-pairs", plan_scatter(halves, 1, few, halves, True)
    odd = tensor(1001, 63, dtype=torch.float16)
    yield "scatter-pairs-odd", plan_scatter(odd, 1, tensor(1001, 63, dtype=torch.int64), odd, True)
    table, picks = tensor(1000, 136, dtype=torch.uint8), tensor(5000, dtype=torch.int64)
    yield "bags", plan_bags(table, picks, picks[:100], False, 100, torch.float32)
    yield "bags-odd", plan_bags(table[:, 1:], picks.view(100, 50), None, True, 100, torch.bfloat16)


if __name__ == "__main__":
    launch.STAND_IN = launch.STAND_IN._replace(architecture=int(sys.argv[1]))
    for name, plan in plans():
        if not plan.suits_its_card:
            print(json.dumps({"name": name, "kernel": None}))
            continue
        compiled = compile_plan(plan, int(sys.argv[1]))
        facts = {"name": name, "kernel": compiled.name, "shared": compiled.metadata.shared, "ptx": compiled.asm["ptx"]}
        print(json.dumps({**facts, "cubin_bytes": len(compiled.asm["cubin"])}))
