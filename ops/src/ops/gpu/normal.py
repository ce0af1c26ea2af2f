"""`randn` in Triton: Philox4x32-10 and Box-Muller. ops/README.md defines the stream."""

from __future__ import annotations

import torch
import triton
import triton.language as tl

from ops._native import describe
from ops.gpu.floats import INTERPRETED, narrow
from ops.gpu.launch import Kernel, Output, Plan, Plans, hardware, jit

_WARPS = 4
_MOST_GROUPS = 2048
_plans = Plans()


@jit
def _multiply_wide(words: tl.tensor, FACTOR: tl.constexpr) -> tuple[tl.tensor, ...]:
    product = words.to(tl.uint64) * FACTOR
    return (product >> 32).to(tl.uint32), product.to(tl.uint32)


@jit
def philox(
    word_0: tl.tensor, word_1: tl.tensor, word_2: tl.tensor, word_3: tl.tensor, key_0: tl.tensor, key_1: tl.tensor
) -> tuple[tl.tensor, ...]:
    for _ in tl.static_range(10):
        high_0, low_0 = _multiply_wide(word_0, 0xD2511F53)
        high_1, low_1 = _multiply_wide(word_2, 0xCD9E8D57)
        word_0, word_1, word_2, word_3 = high_1 ^ word_1 ^ key_0, low_1, high_0 ^ word_3 ^ key_1, low_0
        key_0 += 0x9E3779B9
        key_1 += 0xBB67AE85
    return word_0, word_1, word_2, word_3


@jit
def _hardware(INSTRUCTION: tl.constexpr, values: tl.tensor) -> tl.tensor:
    return tl.inline_asm_elementwise(INSTRUCTION + ".approx.ftz.f32 $0, $1;", "=f,f", [values], tl.float32, True, 1)


@jit
def _box_muller(for_radius: tl.tensor, for_angle: tl.tensor) -> tuple[tl.tensor, ...]:
    uniform = for_radius.to(tl.float32) * 2.0**-32 + 2.0**-33
    # Taken as signed, the angle lies within half a turn of zero, where the hardware's sine is at its best.
    angle = for_angle.to(tl.int32, bitcast=True).to(tl.float32) * (6.283185307179586 * 2.0**-32)
    if INTERPRETED:
        radius, cosine, sine = tl.sqrt(-2 * tl.log(uniform)), tl.cos(angle), tl.sin(angle)
    else:  # abs, and not a minus sign: next to 1 the approximate logarithm may come out positive
        radius = _hardware("sqrt", tl.abs(_hardware("lg2", uniform)) * 1.3862943611198906)
        cosine, sine = _hardware("cos", angle), _hardware("sin", angle)
    return radius * cosine, radius * sine


@jit
def _draw(out: tl.tensor, seed: tl.tensor, offset: tl.tensor, count: tl.tensor, GROUPS: tl.constexpr) -> None:
    first = tl.program_id(0).to(tl.int64) * GROUPS
    seed, offset = seed.to(tl.int64), offset.to(tl.int64)
    word_0, word_1, word_2, word_3 = philox(
        offset.to(tl.uint32),
        (offset >> 32).to(tl.uint32),
        first.to(tl.uint32) + tl.arange(0, GROUPS).to(tl.uint32),
        (first >> 32).to(tl.uint32),
        seed.to(tl.uint32),
        (seed >> 32).to(tl.uint32),
    )
    a, b = _box_muller(word_0, word_1)
    c, d = _box_muller(word_2, word_3)
    values = narrow(tl.reshape(tl.join(tl.join(a, c), tl.join(b, d)), [4 * GROUPS]), out.dtype.element_ty)
    # A thread stores the groups that it made; a wider store would send them through shared memory first.
    positions, left = tl.max_contiguous(tl.arange(0, 4 * GROUPS), 4), count - 4 * first
    if left >= 4 * GROUPS:
        tl.store(out + 4 * first + positions, values)
    else:
        tl.store(out + 4 * first + positions, values, positions < left)


@jit
def randn_groups(out: tl.tensor, seed: tl.int64, offset: tl.int64, count: tl.tensor, GROUPS: tl.constexpr) -> None:
    _draw(out, seed, offset, count, GROUPS)


@jit
def randn_groups_by_key(out: tl.tensor, key: tl.tensor, count: tl.tensor, GROUPS: tl.constexpr) -> None:
    _draw(out, tl.load(key), tl.load(key + 1), count, GROUPS)


def _groups_a_program(count: int, itemsize: int, multiprocessors: int) -> int:
    """Several groups a thread share the key schedule, once there is work enough to fill the device."""
    groups = triton.next_power_of_2(count // (4 * 8 * multiprocessors))
    if groups > 512:  # programs this long must be more, to hide their stores; and more still for wider values
        groups = max(groups // itemsize, 512)
    return int(min(max(groups, 32 * _WARPS), _MOST_GROUPS))


def plan_randn(like: torch.Tensor, by_key: bool = False) -> Plan:
    count = like.numel()
    output = Output(tuple(like.shape), torch.empty_like(like, device="meta").stride(), like.dtype)
    if count == 0:
        return Plan(like.device, output, None)
    groups = _groups_a_program(count, like.itemsize, hardware(like.device).multiprocessors)
    options = {"num_warps": _WARPS, "sanitize_overflow": False}
    function, pointers = (randn_groups_by_key, [like.dtype, torch.int64]) if by_key else (randn_groups, [like.dtype])
    return Plan(
        like.device, output, Kernel(function, triton.cdiv(count, 4 * groups), pointers, (count, groups), options)
    )


def randn(out: torch.Tensor, seed: int, offset: int, allocate: bool = False) -> torch.Tensor | None:
    """Fill `out`, which must be dense; or with `allocate`, a new tensor like it."""
    if (key := describe(out)) is None:
        return None
    plan = _plans.get(key) or _plans.keep(key, plan_randn(out))
    # The kernel takes the two unsigned words as the signed ones that their bits spell.
    seed, offset = seed - (seed >> 63 << 64), offset - (offset >> 63 << 64)
    return plan(None if allocate else out, (), seed, offset) if plan else None


def randn_by_key(out: torch.Tensor, key: torch.Tensor) -> torch.Tensor | None:
    """Fill `out`, which must be dense. The kernel reads its seed and offset from `key`, each time that it runs."""
    if (layout := describe(out, key)) is None:
        return None
    plan = _plans.get(layout) or _plans.keep(layout, plan_randn(out, by_key=True))
    return plan(out, (key,)) if plan else None
