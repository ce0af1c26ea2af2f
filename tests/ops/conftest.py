import contextlib
import importlib.util
import os

import pytest
import torch

import ops
from ops import backends

TRITON = "cuda" if torch.cuda.is_available() else "interpreter"
if TRITON == "interpreter":
    os.environ["TRITON_INTERPRET"] = "1"
    if importlib.util.find_spec("triton"):
        importlib.import_module("support.interpreter").skip_idle_work()


class Backend:
    """Stands in front of a back end, and fails the test if a call goes to torch unannounced."""

    def __init__(self, name, real):
        self.name = name
        self.device = "cuda" if name == "cuda" else "cpu"
        self.calls = 0
        self._real = real
        self._strict = True

    def __getattr__(self, function):
        def call(*arguments):
            result = getattr(self._real, function)(*arguments)
            assert result is not None or not self._strict, f"{function} was handed to torch"
            self.calls += result is not None
            return result

        return call

    @contextlib.contextmanager
    def handing_over(self):
        self._strict = False
        yield
        self._strict = True


# Most tests' tensors are tiny, and would never reach the kernels that are fitted to a layout.
TINY_ELEMENTS = {"interpreter": 700, "cuda-fitted": 0}


def _install(name, monkeypatch):
    if name in ("cuda", *TINY_ELEMENTS):
        pytest.importorskip("triton")
        import ops.gpu as real

        if name in TINY_ELEMENTS:
            monkeypatch.setattr(real.tiles, "_TINY_ELEMENTS", TINY_ELEMENTS[name])
            monkeypatch.setattr(real.gathering, "_FEW_PICKS", 0)
            monkeypatch.setattr(real.comparing, "_SHORT_ELEMENTS", 3000)
        for module in vars(real).values():
            if hasattr(module, "_plans"):
                monkeypatch.setattr(module, "_plans", real.launch.Plans())
        name = name.removesuffix("-fitted")
    else:
        real = backends.cpu
    backend = Backend(name, real)
    monkeypatch.setattr(backends, "gpu" if name == "cuda" else "cpu", backend)
    usual = backends.instruction_set()
    backends.use_instruction_set(usual if name == TRITON else name)
    yield backend
    backends.use_instruction_set(usual)


@pytest.fixture(params=[*ops.instruction_sets(), TRITON, *(["cuda-fitted"] if TRITON == "cuda" else [])])
def backend(request, monkeypatch):
    """Every back end that this machine can run."""
    yield from _install(request.param, monkeypatch)


@pytest.fixture(params=[ops.instruction_set(), *(["cuda"] if TRITON == "cuda" else [])])
def fast_backend(request, monkeypatch):
    """Those that users get, for tests too large for the others."""
    yield from _install(request.param, monkeypatch)


@pytest.fixture
def threads():
    usual = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(usual)
