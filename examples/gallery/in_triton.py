"""Triton kernels. Without a GPU they run in Triton's interpreter, and those of `ON_A_GPU` are left out."""

from __future__ import annotations

from dataclasses import replace

from gallery.change import Change, Kernel

DOUBLE = Kernel(
    """
    @triton.jit
    def double(x, out, n, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(out + at, 2 * tl.load(x + at, at < n), at < n)

    def run(x):
        out = torch.empty_like(x)
        double[(triton.cdiv(len(x), 512),)](x, out, len(x), 512)
        return out
    """,
    """
    x = torch.randn(1023, device=DEVICE)
    perf(lambda: kernel.run(x), reference=lambda: x + x)
    """,
)
ROW_SUMS = Kernel(
    """
    @triton.jit
    def sums(x, out, WIDTH: tl.constexpr):
        row = tl.load(x + tl.program_id(0) * WIDTH + tl.arange(0, WIDTH))
        tl.store(out + tl.program_id(0), tl.sum(row))

    def run(x):
        out = torch.zeros(len(x), device=x.device)
        sums[(len(x),)](x, out, x.shape[1])
        return out
    """,
    """
    x = torch.randn(4, 1024, device=DEVICE)
    perf(lambda: kernel.run(x), reference=lambda: x.sum(1))
    """,
)
ROW_SUMS_SCRIPT = replace(
    ROW_SUMS,
    benchmark="""
    x = torch.randn(4096, 1024, device=DEVICE)
    print(triton.testing.do_bench(lambda: kernel.run(x)))
    """,
    is_script=True,
)
SOFTMAX = Kernel(
    """
    @triton.jit
    def softmax(x, out, WIDTH: tl.constexpr):
        at = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
        row = tl.load(x + at).to(tl.float32)
        e = tl.exp(row - tl.max(row))
        tl.store(out + at, e / tl.sum(e))

    def run(x):
        out = torch.empty_like(x)
        softmax[(len(x),)](x, out, x.shape[1])
        return out
    """,
    """
    x = torch.randn(2, 512, device=DEVICE).half()
    perf(lambda: kernel.run(x), reference=lambda: x.softmax(1))
    """,
)
LARGE_DOUBLE = replace(DOUBLE, benchmark=DOUBLE.benchmark.replace("1023", "30_000_000"))

STORE, SHORT_SUM = "tl.store(out + tl.program_id(0), tl.sum(row))", "tl.sum(row.to(tl.float16))"
ATOMICS = """\
PARTS: tl.constexpr = 8 if WIDTH >= 8 else 1
    parts = tl.sum(row.reshape(PARTS, WIDTH // PARTS), 1)
    tl.atomic_add(out + tl.program_id(0) + tl.zeros((PARTS,), tl.int32), parts)"""
LAUNCH = "double[(triton.cdiv(len(x), 512),)](x, out, len(x), 512)"
ON_ANOTHER_STREAM = f"""\
stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        {LAUNCH}"""

CHANGES = [
    Change("store_without_a_mask", DOUBLE, "at < n), at < n)", "at < n))", "past the end"),
    Change("grid_rounded_down", DOUBLE, "triton.cdiv(len(x), 512)", "len(x) // 512", "never written"),
    Change("triton_sums_in_float16", ROW_SUMS, "tl.sum(row)", SHORT_SUM, "epsilons"),
    Change("triton_softmax_without_its_maximum", SOFTMAX, "row - tl.max(row)", "row", "much larger inputs"),
    Change("larger_blocks", DOUBLE, "512", "1024"),
    Change("atomics", ROW_SUMS, STORE, ATOMICS),
    Change("powers_of_two", SOFTMAX, "tl.exp(row - tl.max(row))", "tl.exp2((row - tl.max(row)) * 1.44269504)"),
]
ON_A_GPU = [
    Change("unjoined_stream", LARGE_DOUBLE, LAUNCH, ON_ANOTHER_STREAM, "still writing"),
    Change("triton_sums_in_float16_script", ROW_SUMS_SCRIPT, "tl.sum(row)", SHORT_SUM, "epsilons"),
    Change(
        "joined_stream",
        LARGE_DOUBLE,
        LAUNCH,
        f"{ON_ANOTHER_STREAM}\n    torch.cuda.current_stream().wait_stream(stream)",
    ),
    Change("atomics_script", ROW_SUMS_SCRIPT, STORE, ATOMICS),
]
