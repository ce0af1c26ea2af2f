// The table of whichever kernels the including file has defined.
#pragma once

#define KERNEL_TABLE(NAME)                 \
    {                                      \
        .name = NAME,                      \
        .fill = fill,                      \
        .gather = gather,                  \
        .randn = randn,                    \
        .dequantize = dequantize,          \
        .sum_rows = sum_rows,              \
        .extend_range = extend_range,      \
        .quantize = quantize,              \
        .narrow = narrow,                  \
        .widen = widen,                    \
        .compare = {[BOOL] = compare_BOOL, \
                    [U8] = compare_U8,     \
                    [I8] = compare_I8,     \
                    [I16] = compare_I16,   \
                    [I32] = compare_I32,   \
                    [I64] = compare_I64,   \
                    [F16] = compare_F16,   \
                    [BF16] = compare_BF16, \
                    [F32] = compare_F32,   \
                    [F64] = compare_F64},  \
    }
