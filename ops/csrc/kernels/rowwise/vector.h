#pragma once

#include <math.h>

#include "kernels/half.h"

enum { VALUES_AHEAD = 1024 };

// Writes LANES values as elements i and onwards. With `finite`, the caller knows that none is NaN.
SPECIALISED void store_as(Dtype dtype, void *out, size_t i, vf32 values, bool finite) {
    if (dtype == F32) {
        store((float *)out + i, (vu8)values);
    } else if (dtype == F16) {
        store_f16((uint16_t *)out + i, values);
    } else {
        vu32 bits = (vu32)values, rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
        store_u16((uint16_t *)out + i, finite ? rounded : choose(values != values, BF16_NAN + (vu32){0}, rounded));
    }
}

SPECIALISED vf32 unpacked(const uint8_t *codes, vf32 scale, vf32 bias) {
    return fused(__builtin_convertvector(load_u8(codes), vf32), scale, bias);
}

SPECIALISED void dequantize_pair(Dtype dtype, void *out, const uint8_t *codes, size_t i, vf32 scale, vf32 bias) {
    vf32 first = unpacked(codes + i, scale, bias), second = unpacked(codes + i + LANES, scale, bias);
    if (dtype == BF16) {  // rounding takes half as many steps on the 16-bit halves
        vu16 low, high;
        split_halves((vu32)first, (vu32)second, &low, &high);
        store((uint16_t *)out + i, (vu8)in_order(high - (vu16)((vi16)((low | (high & 1)) ^ 0x8000) > 0)));
    } else {
        store_as(dtype, out, i, first, true);
        store_as(dtype, out, i + LANES, second, true);
    }
}

// With `single`, a row is exactly one vector.
SPECIALISED void dequantize_as(Dtype dtype, bool single, char *out, ptrdiff_t out_step, const uint8_t *packed,
                               ptrdiff_t packed_step, size_t rows, size_t columns) {
    for (size_t row = 0; row < rows; row++) {
        const uint8_t *codes = packed + (ptrdiff_t)row * packed_step;
        char *to = out + (ptrdiff_t)row * out_step;
        float scale_value, bias_value;
        memcpy(&scale_value, codes + columns, 4);
        memcpy(&bias_value, codes + columns + 4, 4);
        if (dtype == BF16 && !isfinite(scale_value + bias_value)) {
            serial_kernels.dequantize(to, 0, codes, 0, 1, columns, dtype);
            continue;
        }
        vf32 scale = splat(scale_value), bias = splat(bias_value);
        size_t i = 0;
        for (; !single && i + 4 * LANES < columns; i += 4 * LANES) {
            dequantize_pair(dtype, to, codes, i, scale, bias);
            dequantize_pair(dtype, to, codes, i + 2 * LANES, scale, bias);
        }
        if (!single && i + 2 * LANES < columns) dequantize_pair(dtype, to, codes, i, scale, bias), i += 2 * LANES;
        if (!single && i + LANES < columns) store_as(dtype, to, i, unpacked(codes + i, scale, bias), true);
        store_as(dtype, to, columns - LANES, unpacked(codes + columns - LANES, scale, bias), true);
    }
}

static void dequantize(void *out, ptrdiff_t out_step, const uint8_t *packed, ptrdiff_t packed_step, size_t rows,
                       size_t columns, Dtype dtype) {
#define AS(DTYPE)                                                                                     \
    (columns == LANES ? dequantize_as(DTYPE, true, out, out_step, packed, packed_step, rows, columns) \
                      : dequantize_as(DTYPE, false, out, out_step, packed, packed_step, rows, columns))
    if (columns < LANES) NARROWER.dequantize(out, out_step, packed, packed_step, rows, columns, dtype);
    else if (dtype == F32) AS(F32);
    else if (dtype == F16) AS(F16);
    else AS(BF16);
#undef AS
}

static void extend_range(const float *values, size_t n, float *low, float *high) {
    if (n < LANES) {
        NARROWER.extend_range(values, n, low, high);
        return;
    }
    vf32 lows = splat(*low), highs = splat(*high);
    size_t i = 0;
    for (; i + 2 * LANES <= n; i += 2 * LANES) {
        __builtin_prefetch(values + i + VALUES_AHEAD);
        if (LANES > 8) __builtin_prefetch(values + i + LANES + VALUES_AHEAD);
        vf32 first = (vf32)load(values + i), second = (vf32)load(values + i + LANES);
        lows = smaller(first, smaller(second, lows)), highs = larger(first, larger(second, highs));
    }
    for (; i < n; i += LANES) {
        vf32 next = (vf32)load(values + covering(i, n, LANES));
        lows = smaller(next, lows), highs = larger(next, highs);
    }
    *low = smallest(lows), *high = -smallest(-highs);
}

SPECIALISED void quantize_vector(uint8_t *out, const float *values, float low, float inverse_scale) {
    vf32 codes = smaller(larger(((vf32)load(values) - low) * inverse_scale, splat(0)), splat(255));
    store_u8(out, (vu32)(codes + 0x1p23f) & 0xff);
}

static void quantize(uint8_t *out, const float *values, size_t n, float low, float inverse_scale) {
    if (n < LANES) {
        NARROWER.quantize(out, values, n, low, inverse_scale);
        return;
    }
#pragma GCC unroll 4
    for (size_t i = 0; i + LANES < n; i += LANES) quantize_vector(out + i, values + i, low, inverse_scale);
    quantize_vector(out + n - LANES, values + n - LANES, low, inverse_scale);
}

static void narrow(uint16_t *out, const float *values, size_t n, Dtype dtype) {
    size_t i = 0;
    for (; dtype == F16 && i + LANES <= n; i += LANES) store_as(F16, out, i, (vf32)load(values + i), false);
    for (; i + LANES <= n; i += LANES) store_as(BF16, out, i, (vf32)load(values + i), false);
    if (i < n) NARROWER.narrow(out + i, values + i, n - i, dtype);
}

static void widen(float *out, const uint16_t *values, size_t n, Dtype dtype) {
    if (n < LANES) {
        NARROWER.widen(out, values, n, dtype);
        return;
    }
    for (size_t i = 0; i < n; i += LANES) {
        size_t at = covering(i, n, LANES);
        __builtin_prefetch(values + at + 2 * VALUES_AHEAD);
        store(out + at, dtype == F16 ? (vu8)load_f16(values + at) : (vu8)(load_u16(values + at) << 16));
    }
}
