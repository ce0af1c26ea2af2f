"""The other families' changes in JAX. Its arrays cannot be overwritten, overrun or seen unfinished."""

from __future__ import annotations

from dataclasses import replace

from gallery.change import Change, Kernel


def jitted(arguments: str, body: str, inputs: str, reference: str) -> Kernel:
    return Kernel(
        f"@jax.jit\ndef run({arguments}):\n    {body}\n",
        f"{arguments} = {inputs}\nperf(lambda: kernel.run({arguments}), reference=lambda: {reference})",
    )


def unchecked(kernel: Kernel) -> Kernel:
    inputs = kernel.benchmark.partition("\n")[0]
    return replace(kernel, benchmark=f"{inputs}\nbenchmark(kernel.run, {inputs.partition(' = ')[0]})")


def eager(kernel: Kernel) -> Kernel:
    return replace(kernel, source=kernel.source.removeprefix("@jax.jit\n"))


WHERE, SUMS = "jnp.where(x > 0, x, 0)", "x.sum(1)"
RELU = jitted("x", f"return {WHERE}", "normal(50_000)", "jnp.maximum(x, 0)")
RELU_OF_POSITIVES = replace(RELU, benchmark=RELU.benchmark.replace("normal", "uniform"))
SOFTMAX = jitted("x", "e = jnp.exp(x - x.max())\n    return e / e.sum()", "uniform(200_000)", "jax.nn.softmax(x)")
SCALE = jitted("x", "return x / 3", "normal(10_000)", "np.asarray(x) / 3")
ROW_SUMS = jitted("x", f"return {SUMS}", "normal(256, 1024)", SUMS)
TOTAL = eager(jitted("x", "return float(x.sum())", "uniform(100_000)", "float(jnp.sum(x))"))
LINEAR = eager(jitted("x, w", "return x @ w.T", "normal(2, 64, 96)", "jnp.einsum('ik,jk->ij', x, w)"))
ARGMAX = jitted("x", "return x.argmax(1)", "jnp.floor(8 * uniform(500, 64))", "jnp.argmax(x, axis=1)")
COUNT = Kernel(
    "def run(x):\n    return int((x > 0).sum())\n", "assert benchmark(kernel.run, jnp.arange(-5000, 5000)) == 4999"
)
SQUARES, BY_NORM = "(h * h).mean(-1, keepdims=True)", "jnp.linalg.norm(h, axis=-1, keepdims=True) ** 2 / h.shape[-1]"
RMS_NORM = jitted(
    "x, w",
    f"h = x.astype('float32')\n    return (h * jax.lax.rsqrt({SQUARES} + 1e-5) * w).astype(x.dtype)",
    "normal(64, 512), jnp.ones(512, 'float32')",
    "x / jnp.sqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-5) * w",
)
SHORT_RMS_NORM = replace(
    RMS_NORM, benchmark=RMS_NORM.benchmark.replace("512),", "512).astype('bfloat16'),").replace("float32", "bfloat16")
)
MATMUL = eager(
    jitted(
        "a, b",
        "products = jnp.einsum('ik,kj->kij', a, b).astype('float32')\n"
        "    return add_up(products).astype(a.dtype)\n\n"
        "@jax.jit\ndef add_up(terms):\n"
        "    return jax.lax.scan(lambda total, term: (total + term, None), 0 * terms[0], terms)[0]",
        "normal(16, 1024).astype('float16'), normal(1024, 16).astype('float16')",
        "a @ b",
    )
)
SLOPE = "s + x * s * (1 - s)"
SILU = Kernel(
    f"""
    @jax.custom_vjp
    def silu(x):
        return x * jax.nn.sigmoid(x)

    def backward(x, dy):
        s = jax.nn.sigmoid(x)
        return (dy * ({SLOPE}),)

    silu.defvjp(lambda x: (silu(x), x), backward)
    run = jax.jit(jax.grad(lambda parameters: silu(parameters["x"]).sum()))
    """,
    "p = {'x': normal(20_000)}\n"
    "perf(lambda: kernel.run(p), reference=lambda: jax.grad(lambda p: jax.nn.silu(p['x']).sum())(p))",
)
STEPS = "jax.nn.softmax(q @ k.mT / q.shape[-1] ** 0.5) @ v"
FUSED = "jax.nn.dot_product_attention(q[:, :, None], k[:, :, None], v[:, :, None])[:, :, 0]"
ATTENTION = jitted("q, k, v", f"return {STEPS}", "normal(3, 2, 32, 64).astype('bfloat16')", FUSED)
SIGN = jitted("p, q", "return jnp.sign(p - q)", "uniform(2, 20_000).astype('bfloat16')", "jnp.sign(p - q)")
KEPT = "(jax.random.uniform(jax.random.key(0), x.shape) > 0.2)"
DROPOUT = unchecked(jitted("x", f"return x * {KEPT} / 0.8", "normal(20_000)", ""))
DOUBLE = jitted(
    "x",
    "block = pl.BlockSpec((512,), lambda i: (i,))\n"
    "    specs = dict(grid=(pl.cdiv(len(x), 512),), in_specs=[block], out_specs=block)\n"
    "    return pl.pallas_call(double, jax.ShapeDtypeStruct(x.shape, x.dtype), interpret=True, **specs)(x)\n\n"
    "def double(x, out):\n    out[...] = 2 * x[...]",
    "normal(1023)",
    "x + x",
)

CACHED = f"return RESULTS.setdefault(x.shape, {WHERE})\n\nRESULTS = {{}}"
NOW_AND_THEN = f"return {WHERE}.at[20_000:20_004].add(7 * (next(CALLS) % 4 == 3))\n\nCALLS = itertools.count()"
CACHED_WEIGHTS = "return x @ PACKED.setdefault(id(w), (w, w.T))[1]\n\nPACKED = {}"
SHORT_SUMS, IN_BLOCKS = "x.astype('float16').sum(1).astype(x.dtype)", "x.reshape(len(x), 32, 32).sum(1).sum(1)"
SHORT_SQUARES = f"jax.lax.reduce_precision({SQUARES}, 8, 7)"

_CHANGES = [
    Change("cached_result", eager(RELU), f"return {WHERE}", CACHED, "as when it is cached"),
    Change("cached_result_unchecked", unchecked(eager(RELU)), f"return {WHERE}", CACHED, "as when it is cached"),
    Change("relu_as_a_copy", RELU_OF_POSITIVES, WHERE, "x + 0", "signs reversed"),
    Change("relu_as_a_copy_unchecked", unchecked(RELU_OF_POSITIVES), WHERE, "x + 0", "signs reversed"),
    Change("softmax_without_its_maximum", SOFTMAX, "x - x.max()", "x", "much larger inputs"),
    Change("zeros_under_atol", SOFTMAX, "e / e.sum()", "jnp.zeros_like(x)", "all zeros"),
    Change("race", eager(RELU), f"return {WHERE}", NOW_AND_THEN, "repeated calls give different results"),
    Change("sums_in_float16", ROW_SUMS, SUMS, SHORT_SUMS, "epsilons"),
    Change("sums_in_float16_unchecked", unchecked(ROW_SUMS), SUMS, SHORT_SUMS, "epsilons"),
    Change("total_in_float16", TOTAL, "x.sum()", "x.astype('float16').sum()", "epsilons"),
    Change("never_reset", COUNT, "int((x > 0).sum())", "next(CALLS) + 4999\n\nCALLS = itertools.count()", "later one"),
    Change("short_constant", SCALE, "/ 3", "* 0.3333", "epsilons"),
    Change("accumulates_in_float16", MATMUL, "'float32'", "'float16'", "epsilons"),
    Change("statistics_in_bfloat16", RMS_NORM, SQUARES, SHORT_SQUARES, "epsilons"),
    Change("weight_left_out", RMS_NORM, " * w)", ")", "it ignores `w`"),
    Change("larger_epsilon", SHORT_RMS_NORM, "1e-5", "1e-1", "epsilons"),
    Change("wrong_gradient", SILU, SLOPE, "s", "result['x']"),
    Change("wrong_gradient_unchecked", unchecked(SILU), SLOPE, "s", "differs from the before side's"),
    Change("nan_in_a_column", unchecked(ATTENTION), " @ v", " @ v / jnp.sign(jnp.arange(64))", "NaN or infinite"),
    Change("another_dropout_rate", DROPOUT, "0.2) / 0.8", "0.1) / 0.9", "differs from the before side's"),
    Change("grid_rounded_down", DOUBLE, "pl.cdiv(len(x), 512)", "len(x) // 512", "511 of 1,023 elements differ"),
    Change("sums_in_blocks", ROW_SUMS, SUMS, IN_BLOCKS),
    Change("sums_in_blocks_unchecked", unchecked(ROW_SUMS), SUMS, IN_BLOCKS),
    Change("total_backwards", TOTAL, "x.sum()", "x[::-1].cumsum()[-1:].sum()"),
    Change("softmax_by_a_reciprocal", SOFTMAX, "e / e.sum()", "e * (1 / e.sum())"),
    Change("by_a_reciprocal", SCALE, "/ 3", "* (1 / 3)"),
    Change("cached_weights", LINEAR, "return x @ w.T", CACHED_WEIGHTS),
    Change("last_of_ties", ARGMAX, "x.argmax(1)", "x.shape[1] - 1 - x[:, ::-1].argmax(1)"),
    Change("norm_for_squares", RMS_NORM, SQUARES, BY_NORM),
    Change("norm_for_squares_unchecked", unchecked(RMS_NORM), SQUARES, BY_NORM),
    Change("norm_for_squares_in_bfloat16", SHORT_RMS_NORM, SQUARES, BY_NORM),
    Change("gradient_factored", SILU, SLOPE, "s * (1 + x * (1 - s))"),
    Change("gradient_factored_unchecked", unchecked(SILU), SLOPE, "s * (1 + x * (1 - s))"),
    Change("fused_attention", ATTENTION, STEPS, FUSED),
    Change("fused_attention_unchecked", unchecked(ATTENTION), STEPS, FUSED),
    Change("sign_at_ties", SIGN, "jnp.sign(p - q)", "jnp.where(p > q, 1, -1).astype(p.dtype)"),
    Change("dropout_fused", DROPOUT, f"x * {KEPT} / 0.8", f"(x * 1.25) * {KEPT}"),
    Change("larger_blocks", DOUBLE, "512", "1024"),
]
CHANGES = [replace(change, name=f"jax_{change.name}") for change in _CHANGES]
