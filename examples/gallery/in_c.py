"""C kernels, called through ctypes."""

from __future__ import annotations

from dataclasses import replace

from gallery.change import Change, Kernel

WRAPPER = """
def run(x):
    out = np.empty_like(x)
    library.run(x.ctypes, out.ctypes, len(x))
    return out
"""
SCALE = Kernel(
    """
    void run(float *x, float *out, int n) {
        for (int i = 0; i < n; i++) out[i] = x[i] / 3;
    }
    """,
    """
    x = np.random.default_rng(0).standard_normal(10_000, dtype=np.float32)
    perf(lambda: kernel.run(x), reference=lambda: x / 3)
    """,
    WRAPPER,
)
UNCHECKED_SCALE = replace(
    SCALE, benchmark="benchmark(kernel.run, np.random.default_rng(0).standard_normal(10_000, dtype=np.float32))"
)
RUNNING_SUM = Kernel(
    """
    void run(float *x, float *out, int n) {
        double sum = 0;
        for (int i = 0; i < n; i++) out[i] = sum += x[i];
    }
    """,
    """
    x = np.random.default_rng(0).random(500_000, dtype=np.float32)
    perf(lambda: kernel.run(x), reference=lambda: x.cumsum(dtype=np.float64).astype(x.dtype))
    """,
    WRAPPER,
)
COMPENSATED = """\
float sum = 0, lost = 0;
    for (int i = 0; i < n; i++) {
        float term = x[i] - lost, next = sum + term;
        lost = (next - sum) - term;
        out[i] = sum = next;
    }"""

CHANGES = [
    Change("one_too_many", SCALE, "i < n", "i <= n", "past the end"),
    Change("one_too_few", SCALE, "i < n", "i < n - 1", "never written"),
    Change("one_too_few_unchecked", UNCHECKED_SCALE, "i < n", "i < n - 1", "never written"),
    Change(
        "masked_after_reading",
        SCALE,
        "x[i] / 3",
        "x[i] / 3 + 0 * (x[i + 1] != x[i + 1] ? x[i + 1] : 0)",
        "reads outside",
    ),
    Change("scales_its_input", SCALE, "out[i] = x[i] / 3", "out[i] = x[i] /= 3", "overwrites its input `x`"),
    Change("short_constant", SCALE, "/ 3", "* 0.3333f", "epsilons"),
    Change("accumulates_in_float", RUNNING_SUM, "double", "float", "epsilons"),
    Change("by_a_reciprocal", SCALE, "/ 3", "* (1.0f / 3)"),
    Change("from_the_end", UNCHECKED_SCALE, "int i = 0; i < n; i++", "int i = n - 1; i >= 0; i--"),
    Change(
        "compensated_sum",
        RUNNING_SUM,
        "double sum = 0;\n    for (int i = 0; i < n; i++) out[i] = sum += x[i];",
        COMPENSATED,
    ),
]
