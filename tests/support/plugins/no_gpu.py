"""Lets Triton compile, load and launch with its own driver and no GPU, over a libcuda that does nothing."""

import ctypes
import os
import subprocess

LIBCUDA = """
#define NOTHING(name) int name() { return 0; }
NOTHING(cuCtxSetCurrent) NOTHING(cuCtxGetLimit) NOTHING(cuCtxSetLimit) NOTHING(cuDeviceGet) NOTHING(cuLaunchKernelEx)
NOTHING(cuDevicePrimaryCtxRetain) NOTHING(cuFuncSetAttribute) NOTHING(cuFuncSetCacheConfig) NOTHING(cuGetErrorString)
NOTHING(cuDriverGetVersion) NOTHING(cuPointerGetAttributes)
int cuCtxGetCurrent(void **context) { *context = 0; return 0; }
int cuModuleLoadData(void **module) { *module = module; return 0; }
int cuModuleGetFunction(void **function) { *function = function; return 0; }
int cuDeviceGetAttribute(int *value) { *value = 232448; return 0; }
int cuFuncGetAttribute(int *value) { *value = 1024; return 0; }
int cuPointerGetAttribute(void **value, int attribute, void *pointer) { *value = pointer; return 0; }
"""


def build(folder):
    """Returns the variables under which `install` works."""
    command = ["cc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", f"{folder}/libcuda.so.1", "-x", "c", "-"]
    subprocess.run(command, input=LIBCUDA, text=True, check=True)
    return {"TRITON_LIBCUDA_PATH": str(folder)}


def install():
    import triton
    from triton.backends.nvidia.driver import CudaDriver, CudaLauncher, CudaUtils

    class Driver(CudaDriver):
        def __init__(self):
            self.utils, self.launcher_cls = CudaUtils(), CudaLauncher
            self.get_current_device = lambda: 0
            self.get_current_stream = lambda device: 0
            self.get_device_capability = lambda device: (9, 0)

    ctypes.CDLL(os.path.join(os.environ["TRITON_LIBCUDA_PATH"], "libcuda.so.1"), mode=ctypes.RTLD_GLOBAL)
    triton.runtime.driver.set_active(Driver())


class Tensor:
    dtype = "float32"

    def __init__(self, size):
        self.shape = (size,)

    def data_ptr(self):
        return id(self) << 8
