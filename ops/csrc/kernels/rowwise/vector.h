#pragma once

#include <math.h>

#include "kernels/half.h"

enum { BYTES_AHEAD = 4096 };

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

SPECIALISED vf32 unpacked(const uint8_t *codes, vf32 scale, vf32 bias) { return fused(load_u8(codes), scale, bias); }

// As bfloat16, no value may be NaN.
SPECIALISED void store_pair(Dtype dtype, void *out, size_t i, vf32 first, vf32 second) {
    if (dtype == BF16) {  // rounding takes half as many steps on the 16-bit halves
        vu16 low, high;
        split_halves((vu32)first, (vu32)second, &low, &high);
        store((uint16_t *)out + i, (vu8)in_order(high - (vu16)((vi16)((low | (high & 1)) ^ 0x8000) > 0)));
    } else if (dtype == F16) {
        store_2_f16((uint16_t *)out + i, first, second);
    } else {
        store((float *)out + i, (vu8)first), store((float *)out + i + LANES, (vu8)second);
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
            vf32 values[4];
            unpack_4(codes + i, scale, &bias, values);
            store_pair(dtype, to, i, values[0], values[1]);
            store_pair(dtype, to, i + 2 * LANES, values[2], values[3]);
        }
        if (!single && i + 2 * LANES < columns) {
            store_pair(dtype, to, i, unpacked(codes + i, scale, bias), unpacked(codes + i + LANES, scale, bias));
            i += 2 * LANES;
        }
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

SPECIALISED vf32 load_as(Dtype dtype, const void *values, size_t i) {
    if (dtype == F32) return (vf32)load((const float *)values + i);
    return dtype == F16 ? load_f16((const uint16_t *)values + i) : (vf32)(load_u16((const uint16_t *)values + i) << 16);
}

SPECIALISED void find_range(Dtype dtype, const void *values, size_t n, float *low, float *high) {
    vf32 lows = splat(INFINITY), highs = -lows, other_lows = lows, other_highs = highs;
    size_t i = 0;
    for (; i + 2 * LANES < n; i += 2 * LANES) {
        for (size_t line = 0; line < 2 * LANES * dtype_size(dtype); line += 64)
            __builtin_prefetch((const char *)values + i * dtype_size(dtype) + line + BYTES_AHEAD);
        vf32 first = load_as(dtype, values, i), second = load_as(dtype, values, i + LANES);
        lows = smaller(first, lows), highs = larger(first, highs);
        other_lows = smaller(second, other_lows), other_highs = larger(second, other_highs);
    }
    vf32 first = load_as(dtype, values, covering(i, n, LANES)), second = load_as(dtype, values, n - LANES);
    *low = smallest(smaller(smaller(first, lows), smaller(second, other_lows)));
    *high = -smallest(-larger(larger(first, highs), larger(second, other_highs)));
}

// `low` and the scale are of the row's own range, so no code is negative or far over 255.
SPECIALISED void encode(Dtype dtype, uint8_t *out, const void *values, size_t n, float low, float inverse_scale) {
#define CODES(at) ((load_as(dtype, values, at) - low) * inverse_scale)
    for (size_t i = 0; n >= 4 * LANES && i < n; i += 4 * LANES) {
        size_t at = covering(i, n, 4 * LANES);
        store(out + at, rounded_bytes(CODES(at), CODES(at + LANES), CODES(at + 2 * LANES), CODES(at + 3 * LANES)));
    }
    for (size_t i = 0; n < 4 * LANES && i < n; i += LANES) {
        size_t at = covering(i, n, LANES);
        vu8 bytes = rounded_bytes(CODES(at), CODES(at), CODES(at), CODES(at));
        memcpy(out + at, &bytes, LANES);
    }
#undef CODES
}

#include "kernels/rowwise/packing.h"

static void quantize(uint8_t *packed, ptrdiff_t packed_step, const void *values, ptrdiff_t values_step, size_t rows,
                     size_t columns, Dtype dtype) {
    if (columns < LANES) NARROWER.quantize(packed, packed_step, values, values_step, rows, columns, dtype);
    else quantize_rows(packed, packed_step, values, values_step, rows, columns, dtype);
}

SPECIALISED void narrow_as(Dtype dtype, uint16_t *out, const float *values, size_t n) {
    for (size_t i = 0; i < n - LANES; i += LANES) store_as(dtype, out, i, (vf32)load(values + i), false);
    store_as(dtype, out, n - LANES, (vf32)load(values + n - LANES), false);
}

static void narrow(uint16_t *out, const float *values, size_t n, Dtype dtype) {
    if (n < LANES) NARROWER.narrow(out, values, n, dtype);
    else if (dtype == F16) narrow_as(F16, out, values, n);
    else narrow_as(BF16, out, values, n);
}

SPECIALISED void widen_as(Dtype dtype, float *out, const uint16_t *values, size_t n) {
    for (size_t i = 0; i < n - LANES; i += LANES) {
        __builtin_prefetch(values + i + BYTES_AHEAD / 2);
        store(out + i, (vu8)load_as(dtype, values, i));
    }
    store(out + n - LANES, (vu8)load_as(dtype, values, n - LANES));
}

static void widen(float *out, const uint16_t *values, size_t n, Dtype dtype) {
    if (n < LANES) NARROWER.widen(out, values, n, dtype);
    else if (dtype == F16) widen_as(F16, out, values, n);
    else widen_as(BF16, out, values, n);
}
