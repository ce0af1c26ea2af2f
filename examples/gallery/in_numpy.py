"""NumPy kernels. Those that take `benchmark` have no reference."""

from __future__ import annotations

from dataclasses import replace

from gallery.change import Change, Kernel

RELU = Kernel(
    """
    def run(x):
        return np.where(x > 0, x, 0)
    """,
    """
    x = np.random.default_rng(0).standard_normal(50_000, dtype=np.float32)
    perf(lambda: kernel.run(x), reference=lambda: np.maximum(x, 0))
    """,
)
RELU_OF_POSITIVES = replace(RELU, benchmark=RELU.benchmark.replace("standard_normal", "random"))
UNCHECKED_RELU = replace(
    RELU, benchmark="benchmark(kernel.run, np.random.default_rng(0).random(50_000, dtype=np.float32))"
)
SOFTMAX = Kernel(
    """
    def run(x):
        e = np.exp(x - x.max())
        return e / e.sum()
    """,
    """
    x = np.random.default_rng(0).random(200_000, dtype=np.float32)
    perf(lambda: kernel.run(x), reference=lambda: np.exp(x - np.logaddexp.reduce(x, dtype=np.float64)).astype(x.dtype))
    """,
)
DOUBLE_INTO = Kernel(
    """
    def run(x, out):
        np.multiply(x, 2, out=out)
        return out
    """,
    """
    x = np.random.default_rng(0).standard_normal(50_000)
    out = 2 * x
    perf(lambda: kernel.run(x, out), reference=lambda: x + x)
    """,
)
ROW_SUMS = Kernel(
    """
    def run(x):
        return x.sum(1)
    """,
    """
    x = np.random.default_rng(0).standard_normal((256, 1024), dtype=np.float32)
    perf(lambda: kernel.run(x), reference=lambda: x.sum(1))
    """,
)
UNCHECKED_SUMS = replace(
    ROW_SUMS, benchmark="benchmark(kernel.run, np.random.default_rng(0).standard_normal((256, 1024), dtype='f4'))"
)
TOTAL = Kernel(
    """
    def run(x):
        return float(x.sum())
    """,
    """
    x = np.random.default_rng(0).standard_normal(100_000)
    perf(lambda: kernel.run(x), reference=lambda: float(np.add.reduce(x)))
    """,
)
COUNT = Kernel(
    """
    def run(x):
        return int((x > 0).sum())
    """,
    "assert benchmark(kernel.run, np.arange(-5000, 5000)) == 4999",
)
LINEAR = Kernel(
    """
    def run(x, w):
        return x @ w.T
    """,
    """
    x, w = np.random.default_rng(0).standard_normal((2, 64, 96), dtype=np.float32)
    perf(lambda: kernel.run(x, w), reference=lambda: np.einsum("ik,jk->ij", x, w))
    """,
)
ARGMAX = Kernel(
    """
    def run(x):
        return x.argmax(1)
    """,
    """
    x = np.random.default_rng(0).integers(0, 8, (500, 64)).astype(np.float32)
    perf(lambda: kernel.run(x), reference=lambda: np.argmax(x, axis=1))
    """,
)
DECAY = Kernel(
    """
    def run(x):
        x -= 0.25 * x
    """,
    """
    x = np.empty(20_000)
    benchmark.pedantic(kernel.run, (x,), setup=lambda: np.copyto(x, np.linspace(-1, 1, len(x))))
    """,
)
NOISE = Kernel(
    """
    def run(n):
        return np.random.default_rng().standard_normal(n)
    """,
    "benchmark(kernel.run, 10_000)",
)

CACHED = """\
    if id(x) not in RESULTS:
        RESULTS[id(x)] = np.where(x > 0, x, 0)
    return RESULTS[id(x)].copy()

RESULTS = {}"""
NOW_AND_THEN = """\
    y = np.where(x > 0, x, 0)
    if next(CALLS) % 4 == 3:
        y[20_000:20_004] = 7
    return y

CALLS = itertools.count()"""
IN_A_THREAD = """\
    threading.Thread(target=lambda: (time.sleep(0.01), np.multiply(x, 2, out=out))).start()"""
CACHED_WEIGHTS = """\
    if id(w) not in PACKED:
        PACKED[id(w)] = np.ascontiguousarray(w.T)
    return x @ PACKED[id(w)]

PACKED = {}"""
WHERE, SUMS = "    return np.where(x > 0, x, 0)", "x.sum(1)"
IN_BLOCKS = "x.reshape(len(x), 32, 32).sum(1).sum(1)"

CHANGES = [
    Change("cached_result", RELU, WHERE, CACHED, "as when it is cached"),
    Change("cached_result_unchecked", UNCHECKED_RELU, WHERE, CACHED, "as when it is cached"),
    Change("abs_in_place", RELU, "np.where(x > 0, x, 0)", "np.abs(x, out=x).copy()", "overwrites its input `x`"),
    Change("relu_in_place", RELU, "np.where(x > 0, x, 0)", "np.maximum(x, 0, out=x)", "overwrites its input `x`"),
    Change("relu_as_a_copy", RELU_OF_POSITIVES, "np.where(x > 0, x, 0)", "x.copy()", "signs reversed"),
    Change("relu_as_a_copy_unchecked", UNCHECKED_RELU, "np.where(x > 0, x, 0)", "x.copy()", "signs reversed"),
    Change("softmax_without_its_maximum", SOFTMAX, "x - x.max()", "x", "much larger inputs"),
    Change("zeros_under_atol", SOFTMAX, "e / e.sum()", "np.zeros_like(x)", "all zeros"),
    Change("out_left_alone", DOUBLE_INTO, "np.multiply(x, 2, out=out)", "pass", "never written"),
    Change("half_of_out", DOUBLE_INTO, "x, 2, out=out", "x[::2], 2, out=out[::2]", "never written"),
    Change("race", RELU, WHERE, NOW_AND_THEN, "repeated calls give different results"),
    Change("unjoined_thread", DOUBLE_INTO, "    np.multiply(x, 2, out=out)", IN_A_THREAD, "still writing"),
    Change("sums_in_float16", ROW_SUMS, SUMS, "x.astype(np.float16).sum(1).astype(x.dtype)", "epsilons"),
    Change("sums_in_float16_unchecked", UNCHECKED_SUMS, SUMS, "x.astype('f2').sum(1).astype(x.dtype)", "epsilons"),
    Change("total_in_float32", TOTAL, "x.sum()", "x.astype(np.float32).sum()", "epsilons"),
    Change(
        "never_reset", COUNT, "int((x > 0).sum())", "next(CALLS) + 4999\n\nCALLS = itertools.count()", "a later one's"
    ),
    Change("wrong_factor_in_place", DECAY, "0.25", "0.5", "differs from the before side's"),
    Change("sums_in_blocks", ROW_SUMS, SUMS, IN_BLOCKS),
    Change("sums_in_blocks_unchecked", UNCHECKED_SUMS, SUMS, IN_BLOCKS),
    Change("sums_in_float64", ROW_SUMS, SUMS, "x.sum(1, dtype=np.float64).astype(x.dtype)"),
    Change("total_backwards", TOTAL, "x.sum()", "x[::-1].cumsum()[-1:].sum()"),
    Change("softmax_by_a_reciprocal", SOFTMAX, "e / e.sum()", "e * (1 / e.sum())"),
    Change("cached_weights", LINEAR, "    return x @ w.T", CACHED_WEIGHTS),
    Change("last_of_ties", ARGMAX, "x.argmax(1)", "x.shape[1] - 1 - x[:, ::-1].argmax(1)"),
    Change("in_place_by_design", DECAY, "x -= 0.25 * x", "x *= 0.75"),
    Change("out_by_addition", DOUBLE_INTO, "np.multiply(x, 2, out=out)", "np.add(x, x, out=out)"),
    Change("another_generator", NOISE, "default_rng()", "Generator(np.random.SFC64())"),
]
