"""The Triton back end. Its functions mirror `ops._native`'s, and return None for a call that torch must handle."""

from ops.gpu.comparing import compare
from ops.gpu.filling import fill
from ops.gpu.gathering import gather
from ops.gpu.normal import randn
from ops.gpu.rowwise import dequantize, quantize

__all__ = ["compare", "dequantize", "fill", "gather", "quantize", "randn"]
