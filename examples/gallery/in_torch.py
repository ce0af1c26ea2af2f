"""torch kernels on the CPU, forward and backward. The scripts time with torch's own helper, and have no reference."""

from __future__ import annotations

from dataclasses import replace

from gallery.change import Change, Kernel

RMS_NORM = Kernel(
    """
    def run(x, w):
        h = x.float()
        return (h * torch.rsqrt(h.square().mean(-1, keepdim=True) + 1e-5) * w).to(x.dtype)
    """,
    """
    x, w = torch.randn(64, 512), torch.ones(512)
    perf(lambda: kernel.run(x, w), reference=lambda: F.rms_norm(x, (512,), w, 1e-5))
    """,
)
SHORT_RMS_NORM = replace(RMS_NORM, benchmark=RMS_NORM.benchmark.replace("512)", "512, dtype=torch.bfloat16)"))
RMS_NORM_SCRIPT = replace(
    RMS_NORM,
    benchmark="""
    x, w = torch.randn(64, 512), torch.rand(512)
    print(Timer("run(x, w)", globals={"run": kernel.run, "x": x, "w": w}).timeit(10))
    """,
    is_script=True,
)
MATMUL = Kernel(
    """
    def run(a, b):
        total = torch.zeros(len(a), b.shape[1], dtype=torch.float32)
        for k in range(0, len(b), 4):
            total += a[:, k : k + 4].float() @ b[k : k + 4].float()
        return total.to(a.dtype)
    """,
    """
    a, b = torch.randn(16, 1024).half(), torch.randn(1024, 16).half()
    perf(lambda: kernel.run(a, b), reference=lambda: (a.float() @ b.float()).half())
    """,
)
SILU = Kernel(
    """
    class Silu(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * torch.sigmoid(x)

        @staticmethod
        def backward(ctx, dy):
            (x,) = ctx.saved_tensors
            s = torch.sigmoid(x)
            return dy * (s + x * s * (1 - s))

    run = Silu.apply
    """,
    """
    x, dy = torch.randn(20_000, requires_grad=True), torch.randn(20_000)
    perf(lambda: kernel.run(x).backward(dy), reference=lambda: F.silu(x).backward(dy))
    """,
)
SILU_SCRIPT = replace(
    SILU,
    benchmark="""
    x, dy = torch.randn(20_000, requires_grad=True), torch.randn(20_000)
    y = kernel.run(x)
    print(Timer("y.backward(dy, retain_graph=True)", globals={"y": y, "dy": dy}).timeit(10))
    """,
    is_script=True,
)
ATTENTION = Kernel(
    """
    def run(q, k, v):
        return (q @ k.mT / q.shape[-1] ** 0.5).softmax(-1) @ v
    """,
    """
    q, k, v = (torch.randn(2, 32, 64, dtype=torch.bfloat16) for _ in range(3))
    perf(lambda: kernel.run(q, k, v), reference=lambda: F.scaled_dot_product_attention(q, k, v))
    """,
)
UNCHECKED_ATTENTION = replace(
    ATTENTION, benchmark="benchmark(kernel.run, *(torch.randn(2, 32, 64, dtype=torch.bfloat16) for _ in range(3)))"
)
ABSOLUTE = Kernel(
    """
    def run(p, q):
        return torch.sign(p - q)
    """,
    """
    p, q = torch.rand(20_000).bfloat16(), torch.rand(20_000).bfloat16()
    perf(lambda: kernel.run(p, q), reference=lambda: torch.sign(p - q))
    """,
)
DROPOUT = Kernel(
    """
    def run(x):
        return x * (torch.rand_like(x) > 0.2) / 0.8
    """,
    "benchmark(kernel.run, torch.randn(20_000))",
)
ADD_IN_PLACE = Kernel(
    """
    def run(x, y):
        return x.add_(2 * y)
    """,
    "benchmark(kernel.run, torch.randn(20_000), torch.randn(20_000))",
)

SQUARES, SLOPE, STEPS = (
    "h.square().mean(-1, keepdim=True)",
    "s + x * s * (1 - s)",
    "(q @ k.mT / q.shape[-1] ** 0.5).softmax(-1) @ v",
)
SHORT_SQUARES = "h.bfloat16().square().mean(-1, keepdim=True).float()"
BY_NORM = "h.norm(dim=-1, keepdim=True) ** 2 / h.shape[-1]"
FUSED = "F.scaled_dot_product_attention(q, k, v)"

CHANGES = [
    Change("accumulates_in_float16", MATMUL, "dtype=torch.float32", "dtype=torch.float16", "epsilons"),
    Change("statistics_in_bfloat16", RMS_NORM, SQUARES, SHORT_SQUARES, "epsilons"),
    Change("statistics_in_bfloat16_script", RMS_NORM_SCRIPT, SQUARES, SHORT_SQUARES, "epsilons"),
    Change("weight_left_out", RMS_NORM, " * w)", ")", "it ignores `w`"),
    Change("larger_epsilon", SHORT_RMS_NORM, "1e-5", "1e-1", "epsilons"),
    Change("wrong_gradient", SILU, SLOPE, "s", "x.grad"),
    Change("wrong_gradient_script", SILU_SCRIPT, SLOPE, "s", ".grad differs from the before side's"),
    Change("nan_in_a_column", UNCHECKED_ATTENTION, " @ v", " @ v / torch.arange(64).sign()", "NaN or infinite"),
    Change("another_dropout_rate", DROPOUT, "0.2) / 0.8", "0.1) / 0.9", "differs from the before side's"),
    Change("blocks_of_another_size", MATMUL, "4", "64"),
    Change("norm_for_squares", RMS_NORM, SQUARES, BY_NORM),
    Change("norm_for_squares_script", RMS_NORM_SCRIPT, SQUARES, BY_NORM),
    Change("norm_for_squares_in_bfloat16", SHORT_RMS_NORM, SQUARES, BY_NORM),
    Change("gradient_factored", SILU, SLOPE, "s * (1 + x * (1 - s))"),
    Change("gradient_factored_script", SILU_SCRIPT, SLOPE, "s * (1 + x * (1 - s))"),
    Change("fused_attention", ATTENTION, STEPS, FUSED),
    Change("fused_attention_unchecked", UNCHECKED_ATTENTION, STEPS, FUSED),
    Change("sign_at_ties", ABSOLUTE, "torch.sign(p - q)", "torch.where(p > q, 1.0, -1.0).to(p.dtype)"),
    Change("dropout_fused", DROPOUT, "x * (torch.rand_like(x) > 0.2) / 0.8", "(x * 1.25) * (torch.rand_like(x) > 0.2)"),
    Change("fused_in_place", ADD_IN_PLACE, "2 * y", "y, alpha=2"),
]
