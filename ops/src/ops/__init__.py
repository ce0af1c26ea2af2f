"""Triton and SIMD kernels for torch tensors. Each function follows the torch function of the same name."""

from ops.backends import instruction_set, instruction_sets, use_instruction_set
from ops.bags import embedding_bag_rowwise
from ops.comparisons import eq, ge, gt, le, logical_xor, lt, ne
from ops.filling import fill_
from ops.gathering import gather, scatter_add
from ops.normal import randn, randn_like
from ops.routing import disable, enable, enabled
from ops.rowwise import dequantize_rowwise, quantize_rowwise

__all__ = [
    "dequantize_rowwise",
    "disable",
    "embedding_bag_rowwise",
    "enable",
    "enabled",
    "eq",
    "fill_",
    "gather",
    "ge",
    "gt",
    "instruction_set",
    "instruction_sets",
    "le",
    "logical_xor",
    "lt",
    "ne",
    "quantize_rowwise",
    "randn",
    "randn_like",
    "scatter_add",
    "use_instruction_set",
]
