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

static void extend_range(const float *values, size_t n, float *low, float *high) {
    for (size_t i = 0; i < n; i++) {
        if (values[i] < *low) *low = values[i];
        if (values[i] > *high) *high = values[i];
    }
}

static void quantize(uint8_t *out, const float *values, size_t n, float low, float inverse_scale) {
    for (size_t i = 0; i < n; i++) {
        float code = (values[i] - low) * inverse_scale;
        // Floats from 2^23 up lie 1 apart, so the addition rounds to nearest even.
        out[i] = (uint8_t)float_bits((code > 0 ? code < 255 ? code : 255 : 0) + 0x1p23f);
    }
}

static void narrow(uint16_t *out, const float *values, size_t n, Dtype dtype) {
    for (size_t i = 0; i < n; i++) out[i] = narrowed(values[i], dtype);
}

static void widen(float *out, const uint16_t *values, size_t n, Dtype dtype) {
    for (size_t i = 0; i < n; i++) out[i] = widened(values[i], dtype);
}
