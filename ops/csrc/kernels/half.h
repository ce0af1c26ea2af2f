// float16 and bfloat16 in plain C. Narrowing rounds to nearest even.
#pragma once

#include <string.h>

#include "kernels/kernels.h"

static inline uint32_t float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float bits_float(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

enum { BF16_NAN = 0x7fc0, BF16_INFINITY = 0x7f80, F16_INFINITY = 0x7c00 };

static inline float bf16_float(uint16_t bits) { return bits_float((uint32_t)bits << 16); }

static inline uint16_t float_bf16(float value) {
    uint32_t bits = float_bits(value);
    return value != value ? BF16_NAN : (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

static inline float f16_float(uint16_t bits) {
    uint32_t sign = (uint32_t)(bits & 0x8000) << 16, magnitude = bits & 0x7fff;
    if (magnitude >= F16_INFINITY) return bits_float(sign | 0x7f800000 | magnitude << 13);
    if (magnitude < 0x400) return bits_float(sign | float_bits((float)magnitude * 0x1p-24f));
    return bits_float(sign | ((magnitude << 13) + (112u << 23)));
}

static inline uint16_t float_f16(float value) {
    uint32_t sign = float_bits(value) >> 16 & 0x8000, magnitude = float_bits(value) & 0x7fffffff;
    if (magnitude > 0x7f800000) return (uint16_t)(sign | 0x7e00 | (magnitude >> 13 & 0x3ff));
    if (magnitude >= float_bits(65520.0f)) return (uint16_t)(sign | F16_INFINITY);
    // Floats from 0.5 to 1 lie 2^-24 apart, as subnormal halves do, so the addition does the rounding.
    if (magnitude < float_bits(0x1p-14f)) return (uint16_t)(sign | (float_bits(bits_float(magnitude) + 0.5f) & 0x7ff));
    return (uint16_t)(sign | (magnitude - (112u << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13);
}

static inline uint16_t narrowed(float value, Dtype dtype) {
    return dtype == F16 ? float_f16(value) : float_bf16(value);
}

static inline float widened(uint16_t bits, Dtype dtype) { return dtype == F16 ? f16_float(bits) : bf16_float(bits); }
