"""JAX and CuPy on a GPU, with default settings, in a Python that cannot import torch."""

import pytest

pytestmark = pytest.mark.gpu

JAX = """
import jax, jax.numpy as jnp

def inputs():
    return jax.random.uniform(jax.random.key(0), (1 << 22,))

def steps(x, count):
    for _ in range(count):
        x = jnp.sin(x)
    return x

slowed = jax.jit(lambda x: steps(x, 16) * 1e-30 + x)
untouched = jax.jit(lambda x: steps(x, 8))
broken = jax.jit(lambda x: x * 2)
hungry = jax.jit(lambda x: x + 1)
"""
CUPY = """
import cupy

def inputs():
    return cupy.random.rand(1 << 22, dtype="float32")

def steps(name, count):
    code = f"float z = x; for (int n = 0; n < {count}; n++) z = sinf(z); y = z * 1e-30f + x"
    return cupy.ElementwiseKernel("float32 x", "float32 y", code, name)

slowed = steps("slowed_kernel", 16)
untouched = steps("untouched_kernel", 8)
broken = lambda x: x * 2
hungry = lambda x: x + 1
raw = cupy.RawKernel(
    'extern "C" __global__ void twice(float *x, float *y, int n) {'
    "int i = blockIdx.x * 256 + threadIdx.x; if (i < n) y[i] = 2 * x[i]; }",
    "twice",
)

def twice(x):
    y = cupy.empty_like(x)
    raw((-(-len(x) // 256),), (256,), (x, y, cupy.int32(len(x))))
    return y

def elsewhere(x):
    stream = cupy.cuda.Stream(non_blocking=True)
    stream.wait_event(cupy.cuda.get_current_stream().record())
    with stream:
        y = twice(x)
    cupy.cuda.get_current_stream().wait_event(stream.record())
    return y
"""
BENCHMARKS = """
import pytest, kernels

@pytest.mark.parametrize("name", ["slowed", "untouched", "broken", "hungry"])
def test_it(benchmark, name):
    benchmark(getattr(kernels, name), kernels.inputs())

def test_checked(perf):
    x = kernels.inputs()
    perf(lambda: kernels.broken(x), reference=lambda: x + x)
"""
HUNGRIER = {"jax": "jax.jit(lambda x: x + 1 + 1e-30 * jnp.sort(x))", "cupy": "lambda x: x.copy() + 1"}


@pytest.fixture
def without_torch(empty, tmp_path):
    (tmp_path / "hidden").mkdir()
    (tmp_path / "hidden/torch.py").write_text("raise ModuleNotFoundError('no torch here')")
    empty.add_to_python_path(tmp_path / "hidden")
    return empty


@pytest.mark.parametrize(
    ("library", "source", "kernel"), [("jax", JAX, "fusion"), ("cupy", CUPY, "slowed_kernel")], ids=["jax", "cupy"]
)
def test_a_slowdown_a_wrong_result_and_an_untouched_kernel(without_torch, library, source, kernel):
    pytest.importorskip(library)
    project = without_torch.write({"kernels.py": source, "tests/test_it.py": BENCHMARKS})
    project.commit()
    project.edit("kernels.py", ", 16)", ", 72)")
    project.edit("kernels.py", "x * 2", "x * 3")
    project.edit("kernels.py", "hungry = ", f"hungry = {HUNGRIER[library]}  # ")
    run = project.check()
    slowed, untouched, broken, hungry, checked = run.cases.values()
    assert {case["timer"] for case in (slowed, untouched, hungry)} == {"cupti"}
    assert (slowed["verdict"], slowed["metrics"]["time"]["change"] > 2) == ("slower", True)
    assert any(part["kind"] == "kernel" and kernel in part["name"] for part in slowed["profile"]["after"])
    assert (untouched["metrics"]["time"]["verdict"], untouched["metrics"]["memory"]["after"]) == ("unchanged", 16 << 20)
    assert untouched["verdict"] != "slower"
    assert ("differs from the before side's" in broken["changed"], checked["verdict"]) == (True, "wrong")
    assert hungry["metrics"]["memory"]["verdict"] == "slower"


@pytest.mark.parametrize("timer", ["auto", "events"])
def test_cupys_helper_and_the_probes(without_torch, timer):
    pytest.importorskip("cupy")
    script = """
        from cupyx.profiler import benchmark
        import outside, short, unjoined, kernels

        for module in (outside, short, unjoined, kernels):
            x = module.inputs()[:1000].copy()
            function = module.elsewhere if module in (unjoined, kernels) else module.twice
            print(benchmark(function, (x,), n_repeat=100))
        """
    sources = dict.fromkeys(["outside.py", "short.py", "unjoined.py", "kernels.py"], CUPY)
    project = without_torch.write({**sources, "bench.py": script})
    project.configure(f"scripts: [bench.py]\nthreshold: 50%\ncall_time_threshold: 50%\ngpu_timer: {timer}").commit()
    project.edit("outside.py", "i < n", "i <= n")
    project.edit("short.py", "i < n", "i < n - 1")
    project.edit("unjoined.py", "cupy.cuda.get_current_stream().wait_event(stream.record())", "STREAMS.append(stream)")
    project.edit("unjoined.py", "import cupy", "import cupy\nSTREAMS = []")
    cases = project.check().result["cases"]
    said = [case.get("message", "") + case.get("changed", "") for case in cases]
    assert ["past the end" in said[0], "never written" in said[1], "still writing" in said[2]] == [True] * 3
    assert (said[3], cases[3]["timer"]) == ("", "cupti" if timer == "auto" else "events")


def test_an_array_that_only_has_the_cuda_interface_is_read():
    from perfgate.worker.backends.foreign import as_numpy

    view = pytest.importorskip("cupy").arange(24.0).reshape(4, 6)[::-2, 1::2]
    foreign = type("Foreign", (), {"__cuda_array_interface__": view.__cuda_array_interface__})()
    assert as_numpy(foreign).tolist() == view.tolist()
