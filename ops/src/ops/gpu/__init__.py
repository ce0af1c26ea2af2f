"""The Triton back end. Its functions mirror `ops._native`'s, and return None for a call that torch must handle."""

from ops.gpu.bags import embedding_bag
from ops.gpu.comparing import compare
from ops.gpu.filling import fill
from ops.gpu.gathering import gather
from ops.gpu.normal import randn, randn_by_key
from ops.gpu.quantizing import quantize
from ops.gpu.rowwise import dequantize
from ops.gpu.scattering import scatter_add

__all__ = [
    "compare",
    "dequantize",
    "embedding_bag",
    "fill",
    "gather",
    "quantize",
    "randn",
    "randn_by_key",
    "scatter_add",
]
