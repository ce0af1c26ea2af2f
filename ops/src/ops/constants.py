"""What the public functions and both back ends agree on. csrc/kernels/kernels.h has the same numbers."""

import torch

# The kernels' relations, and whether the operands change places.
LT, LE, EQ, NE, XOR = range(5)
RELATIONS = {
    "lt": (LT, False),
    "le": (LE, False),
    "gt": (LT, True),
    "ge": (LE, True),
    "eq": (EQ, False),
    "ne": (NE, False),
    "logical_xor": (XOR, False),
}

TRAILER = 8  # the bytes of a packed row's scale and bias
FLOATS = (torch.float32, torch.float16, torch.bfloat16)
