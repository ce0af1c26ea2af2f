// Packing whole rows, over the including file's `find_range` and `encode`.
#pragma once

#include <string.h>

#include "kernels/kernels.h"

// A row's codes must wait for its range and a division. So short rows take each step together, and their waits overlap.
enum { ROWS_TOGETHER = 8, SHORT_ROW_BYTES = 2048 };

SPECIALISED void quantize_as(Dtype dtype, uint8_t *packed, ptrdiff_t packed_step, const char *values,
                             ptrdiff_t values_step, size_t rows, size_t columns) {
    size_t together = columns * dtype_size(dtype) <= SHORT_ROW_BYTES ? ROWS_TOGETHER : 1;
    float lows[ROWS_TOGETHER] = {0}, highs[ROWS_TOGETHER] = {0}, scales[ROWS_TOGETHER], inverses[ROWS_TOGETHER];
    for (size_t first = 0; first < rows; first += together) {
        size_t count = rows - first < together ? rows - first : together;
        for (size_t i = 0; i < count; i++)
            find_range(dtype, values + (ptrdiff_t)(first + i) * values_step, columns, &lows[i], &highs[i]);
        for (size_t i = 0; i < count; i++) {
            lows[i] += 0.0f;  // which makes -0.0 and 0.0 one value, whichever the instruction set met first
            float range = (highs[i] + 0.0f) - lows[i];
            scales[i] = range / 255.0f, inverses[i] = 255.0f / (range + 1e-8f);
        }
        for (size_t i = 0; i < count; i++) {
            uint8_t *codes = packed + (ptrdiff_t)(first + i) * packed_step;
            encode(dtype, codes, values + (ptrdiff_t)(first + i) * values_step, columns, lows[i], inverses[i]);
            memcpy(codes + columns, &scales[i], 4);
            memcpy(codes + columns + 4, &lows[i], 4);
        }
    }
}

static void quantize_rows(uint8_t *packed, ptrdiff_t packed_step, const void *values, ptrdiff_t values_step,
                          size_t rows, size_t columns, Dtype dtype) {
    if (dtype == F32) quantize_as(F32, packed, packed_step, values, values_step, rows, columns);
    else if (dtype == F16) quantize_as(F16, packed, packed_step, values, values_step, rows, columns);
    else quantize_as(BF16, packed, packed_step, values, values_step, rows, columns);
}
