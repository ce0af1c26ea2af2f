"""Edits to ops that leave a case's code as it is, and edits that do not."""

from __future__ import annotations

from typing import NamedTuple


class Edit(NamedTuple):
    kind: str
    case: str  # that runs the edited code
    files: str  # a pattern, under ops/
    old: str  # replaced wherever it stands
    new: str


HOST, GPU, BINDING, KERNELS = "src/ops", "src/ops/gpu", "csrc/binding", "csrc/kernels"

COSMETIC = [
    Edit("comment", "fill", f"{HOST}/filling.py", "    if is_recording(", "    # Not ours.\n    if is_recording("),
    Edit("comment", "triton_randn", f"{GPU}/normal.py", "# A thread stores", "# Each thread\n    # stores"),
    Edit("comment", "fill", f"{KERNELS}/fill/vector.h", "// Both ends are", "// The two ends\n    // are"),
    Edit("comment", "lt", "setup.py", "# No contraction:", "# Nothing is fused:"),
    Edit("comment", "fill", f"{HOST}/_native.pyi", "def fill(", "# In place.\ndef fill("),
    Edit("docstring", "fill", f"{HOST}/filling.py", "Set every element", "Set all elements"),
    Edit("docstring", "randn", f"{HOST}/normal.py", "`randn` and `randn_like`.", "Normal numbers."),
    Edit("docstring", "triton_dequantize", f"{GPU}/rowwise.py", "For aligned rows.", "The rows are aligned."),
    Edit("layout", "dequantize", f"{HOST}/rowwise.py", "\n\n\ndef ", "\n\n\n\ndef "),
    Edit("layout", "randn", f"{HOST}/normal.py", "(torch.empty, torch.randn, ", "(\n torch.empty,\n torch.randn,\n"),
    Edit("layout", "triton_fill", f"{GPU}/filling.py", "tl.store(to, value, mask)", "tl.store(\nto, value, mask,\n)"),
    Edit("layout", "randn", f"{KERNELS}/randn/vector.h", ";\n", ";\n\n"),
    Edit("layout", "fill", f"{KERNELS}/fill/vector.h", ") store(to, value);", ") {\n store(to, value);\n }"),
    Edit("layout", "fill", f"{HOST}/filling.py", "import mark_written, writable", "import writable, mark_written"),
    Edit("spelling", "randn", f"{HOST}/normal.py", '"out"', "'out'"),
    Edit("spelling", "dequantize", f"{HOST}/rowwise.py", "if result is not None:", "if (result is not None):"),
    Edit("spelling", "triton_dequantize", f"{HOST}/constants.py", "TRAILER = 8", "TRAILER = 0x8"),
    Edit("spelling", "triton_fill", f"{GPU}/filling.py", "4096", "4_096"),
    Edit("spelling", "triton_randn", f"{GPU}/normal.py", "0xD2511F53", "0xd2511f53"),
    Edit("spelling", "fill", f"{BINDING}/fill.c", "32 << 20", "33554432"),
    Edit("spelling", "randn", f"{KERNELS}/randn/vector.h", "chain++", "++chain"),
    Edit("name", "fill", f"{HOST}/filling.py", "result", "filled"),
    Edit("name", "triton_fill", f"{GPU}/filling.py", "distinct", "extents"),
    Edit("name", "triton_randn", f"{GPU}/normal.py", "product", "wide"),
    Edit("name", "randn", f"{KERNELS}/randn/vector.h", "half_turns", "angle"),
    Edit("name", "fill", f"{BINDING}/fill.c", "fill_run", "fill_one_run"),
    Edit("name", "randn", f"{KERNELS}/randn/*.h", "LOG_TERMS", "LOGARITHM"),
    Edit("name", "randn", f"{KERNELS}/randn/*.h", "PHILOX_ROUNDS", "ROUNDS"),
    Edit("annotation", "fill", f"{HOST}/filling.py", "value: complex | torch.Tensor", "value: object"),
    Edit("debugging information", "dequantize", "setup.py", '"-g0"', '"-g1"'),
]

REAL = [
    Edit("constant", "fill", f"{BINDING}/fill.c", "32 << 20", "16 << 20"),
    Edit("constant", "fill", f"{BINDING}/fill.c", "bytes >= 4096", "bytes >= 8192"),
    Edit("constant", "randn", f"{HOST}/constants.py", "torch.bfloat16)", "torch.bfloat16, torch.float64)"),
    Edit("constant", "triton_fill", f"{GPU}/filling.py", "_WARPS = 4", "_WARPS = 8"),
    Edit("constant", "triton_randn", f"{GPU}/normal.py", "static_range(10)", "static_range(7)"),
    Edit("grid", "triton_fill", f"{GPU}/filling.py", "_TILE_BYTES = 4096", "_TILE_BYTES = 2048"),
    Edit("grid", "triton_randn", f"{GPU}/normal.py", "cdiv(count, 4 * groups)", "cdiv(count, 4 * groups) + 1"),
    Edit("grid", "triton_randn", f"{GPU}/normal.py", "_MOST_GROUPS = 2048", "_MOST_GROUPS = 64"),
    Edit("grid", "triton_dequantize", f"{GPU}/rowwise.py", "return 32 * _WARPS", "return 64 * _WARPS"),
    Edit("grid", "randn", f"{BINDING}/randn.c", "GRAIN_CHUNKS = 8", "GRAIN_CHUNKS = 16"),
    Edit("stride", "fill", f"{KERNELS}/fill/vector.h", "to += 4 * VECTOR_BYTES", "to += 3 * VECTOR_BYTES"),
    Edit("stride", "randn", f"{KERNELS}/randn/vector.h", "CHAINS = 2", "CHAINS = 1"),
    Edit("stride", "triton_dequantize", f"{GPU}/rowwise.py", "load(words + columns,", "load(words + columns // 2,"),
    Edit("stride", "triton_dequantize", f"{GPU}/launch.py", "max(shape[dimension], 1)", "(shape[dimension] + 16)"),
    Edit("stride", "triton_randn", f"{GPU}/normal.py", "4 * GROUPS), 4)", "4 * GROUPS), 2)"),
    Edit("compiler flag", "dequantize", "setup.py", '"-O3"', '"-O2"'),
    Edit("compiler flag", "randn", "setup.py", "-fno-math-errno", "-fmath-errno"),
    Edit("compiler flag", "fill", "setup.py", '"-O3"', '"-O3", "-funroll-loops"'),
    Edit("compiler flag", "triton_randn", f"{GPU}/normal.py", 'overflow": False', 'overflow": True'),
    Edit("compiler flag", "triton_randn", f"{GPU}/launch.py", 'fusion": True', 'fusion": False'),
    Edit("data table", "randn", f"{KERNELS}/randn/stream.h", "-1.706662610e-01f", "-1.706662910e-01f"),
    Edit("data table", "randn", f"{KERNELS}/randn/stream.h", "2.550077387e+00f", "2.550078387e+00f"),
    Edit("data table", "randn", f"{KERNELS}/randn/vector.h", "{0, 1, 2, 3,", "{0, 1, 3, 2,"),
    Edit("data table", "triton_fill", f"{GPU}/launch.py", "4: torch.int32", "4: torch.uint32"),
    Edit("data table", "lt", f"{HOST}/constants.py", '"lt": (LT, False)', '"lt": (LE, False)'),
    Edit("callee", "triton_randn", f"{GPU}/normal.py", "product >> 32", "product >> 31"),
    Edit("callee", "triton_dequantize", f"{GPU}/floats.py", "= values.to(DTYPE)", "= (values + 0.0).to(DTYPE)"),
    Edit("callee", "randn", f"{KERNELS}/randn/vector.h", "0x1p-33f", "0x1p-34f"),
    Edit("callee", "randn", f"{BINDING}/randn.c", "last + 1 == element_count", "last + 1 <= element_count"),
    Edit("callee", "randn", f"{HOST}/normal.py", ".item(), 0)", ".item(), 4)"),
]
