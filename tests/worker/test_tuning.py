"""A tuner's race, with Triton's own compiler and no GPU."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from support.plugins import no_gpu

TUNER = """
import json, sys, threading
import no_gpu
from perfgate.wire.protocol import TuningRecords
from perfgate.worker.kernels.tuning import borrowing_choices, share_choices

share_choices(TuningRecords(sys.argv[1], None, always_tune=False))
import triton, triton.language as tl, triton.testing

no_gpu.install()
BRIEF = {32: 1.00, 64: 1.01, 128: 1.02, 256: 1.03, 512: 2.0}
FULL = {32: 1.20, 64: 1.10, 128: 1.15, 256: 1.05, 512: 2.0}
SCALE = float(sys.argv[2])
timed, launched, compilers = [], [], set()
triton.knobs.runtime.jit_post_compile_hook = lambda **_: compilers.add(threading.current_thread().name)


def do_bench(call, warmup=25, rep=100, quantiles=None):
    call()
    timed.append([launched[-1], rep])
    return [(FULL if rep == 100 else BRIEF)[launched[-1]] * SCALE] * 3


triton.testing.do_bench = do_bench


@triton.autotune([triton.Config({"BLOCK": size}) for size in [*BRIEF, 16]], key=[])
@triton.jit
def fill(x, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK > 16)
    tl.store(x + tl.arange(0, BLOCK), 1.0)


fill[lambda given: launched.append(given["BLOCK"]) or (1,)](no_gpu.Tensor(9))
print(json.dumps([fill.best_config.kwargs["BLOCK"], timed, sorted(compilers)]))
"""
BORROWING = """
timed.clear()
fill.keys = ["x"]
with borrowing_choices(only_if_forgotten=True):
    fill[lambda given: launched.append(given["BLOCK"]) or (1,)](no_gpu.Tensor(9))
assert (launched[-1], timed) == (fill.best_config.kwargs["BLOCK"], [])
fill[lambda given: launched.append(given["BLOCK"]) or (1,)](no_gpu.Tensor(9))
assert timed, "a borrowed choice must be forgotten"
"""


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
@pytest.mark.parametrize(("ms", "finalists", "winner"), [(1, [32, 64, 128], 64), (0.01, [32, 64, 128, 256], 256)])
def test_all_are_compiled_in_threads_and_timed_briefly_and_the_quickest_in_full_and_only_once(
    tmp_path, ms, finalists, winner
):
    pytest.importorskip("triton")
    (script := tmp_path / "tune.py").write_text(TUNER)
    path = os.pathsep.join(filter(None, [os.path.dirname(no_gpu.__file__), os.environ.get("PYTHONPATH")]))
    env = os.environ | no_gpu.build(tmp_path) | {"PYTHONPATH": path, "TRITON_CACHE_DIR": str(tmp_path / "cache")}
    env.pop("TRITON_INTERPRET", None)

    def tune():
        return json.loads(subprocess.check_output([sys.executable, script, tmp_path, str(ms)], env=env))

    chosen, timed, compilers = tune()
    assert chosen == winner
    assert timed == [*([size, 8] for size in (32, 64, 128, 256, 512)), *([size, 100] for size in finalists)]
    assert compilers
    assert "MainThread" not in compilers
    assert tune()[:2] == [winner, []]
    script.write_text(TUNER + BORROWING)
    assert tune()[0] == winner
