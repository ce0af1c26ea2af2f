// The table of whichever kernels the including file has defined.
#pragma once

// The compiler makes this one of the including file's vectors.
static void add(float *restrict sums, const float *restrict values, size_t n) {
    for (size_t i = 0; i < n; i++) sums[i] += values[i];
}

#define KERNEL_TABLE(NAME)                                                                                            \
    {                                                                                                                 \
        .name = NAME, .fill = fill, .gather = gather, .randn = randn, .dequantize = dequantize, .sum_bags = sum_bags, \
        .quantize = quantize, .add = add, .narrow = narrow, .widen = widen,                                           \
        .compare = {[BOOL] = compare_BOOL, [U8] = compare_U8,   [I8] = compare_I8,   [I16] = compare_I16,             \
                    [I32] = compare_I32,   [I64] = compare_I64, [F16] = compare_F16, [BF16] = compare_BF16,           \
                    [F32] = compare_F32,   [F64] = compare_F64},                                                      \
    }
