#pragma once

#include <math.h>

#include "kernels/half.h"

static void dequantize(void *out, ptrdiff_t out_step, const uint8_t *packed, ptrdiff_t packed_step, size_t rows,
                       size_t columns, Dtype dtype) {
    for (size_t row = 0; row < rows; row++) {
        const uint8_t *codes = packed + (ptrdiff_t)row * packed_step;
        void *to = (char *)out + (ptrdiff_t)row * out_step;
        float trailer[2];
        memcpy(trailer, codes + columns, sizeof trailer);
        for (size_t i = 0; i < columns; i++) {
            float value = fmaf(codes[i], trailer[0], trailer[1]);
            if (dtype == F32) ((float *)to)[i] = value;
            else ((uint16_t *)to)[i] = narrowed(value, dtype);
        }
    }
}

SPECIALISED float value_at(Dtype dtype, const void *values, size_t i) {
    return dtype == F32 ? ((const float *)values)[i] : widened(((const uint16_t *)values)[i], dtype);
}

// NaN is passed over.
SPECIALISED void find_range(Dtype dtype, const void *values, size_t n, float *low, float *high) {
    float least = INFINITY, most = -INFINITY;
    for (size_t i = 0; i < n; i++) {
        float value = value_at(dtype, values, i);
        least = value < least ? value : least, most = value > most ? value : most;
    }
    *low = least, *high = most;
}

SPECIALISED void encode(Dtype dtype, uint8_t *out, const void *values, size_t n, float low, float inverse_scale) {
    for (size_t i = 0; i < n; i++) {
        float code = (value_at(dtype, values, i) - low) * inverse_scale;
        // Floats from 2^23 up lie 1 apart, so the addition rounds to nearest even.
        out[i] = (uint8_t)float_bits((code > 0 ? code < 255 ? code : 255 : 0) + 0x1p23f);
    }
}

#include "kernels/rowwise/packing.h"

static void quantize(uint8_t *packed, ptrdiff_t packed_step, const void *values, ptrdiff_t values_step, size_t rows,
                     size_t columns, Dtype dtype) {
    quantize_rows(packed, packed_step, values, values_step, rows, columns, dtype);
}

static void narrow(uint16_t *out, const float *values, size_t n, Dtype dtype) {
    for (size_t i = 0; i < n; i++) out[i] = narrowed(values[i], dtype);
}

static void widen(float *out, const uint16_t *values, size_t n, Dtype dtype) {
    for (size_t i = 0; i < n; i++) out[i] = widened(values[i], dtype);
}
