#pragma once

#include <math.h>

#include "kernels/half.h"
#include "kernels/randn/stream.h"

static inline void philox(uint32_t words[4], uint64_t key) {
    uint32_t key_0 = (uint32_t)key, key_1 = (uint32_t)(key >> 32);
    for (int round = 0; round < PHILOX_ROUNDS; round++, key_0 += PHILOX_KEY_STEP_0, key_1 += PHILOX_KEY_STEP_1) {
        uint64_t first = (uint64_t)words[0] * PHILOX_MULTIPLIER_0, second = (uint64_t)words[2] * PHILOX_MULTIPLIER_1;
        words[0] = (uint32_t)(second >> 32) ^ words[1] ^ key_0;
        words[1] = (uint32_t)second;
        words[2] = (uint32_t)(first >> 32) ^ words[3] ^ key_1;
        words[3] = (uint32_t)first;
    }
}

static inline float polynomial(const float *terms, size_t count, float x) {
    float sum = terms[0];
    for (size_t k = 1; k < count; k++) sum = sum * x + terms[k];
    return sum;
}

static inline void box_muller(float out[2], uint32_t for_radius, uint32_t for_angle) {
    uint32_t uniform = float_bits((float)for_radius * 0x1p-32f + 0x1p-33f);
    int32_t exponent = ((int32_t)uniform - SQRT_HALF_BITS) >> 23;
    float fraction = bits_float(uniform - ((uint32_t)exponent << 23)) - 1;
    float radius = sqrtf((float)exponent * MINUS_TWO_LN_2 + fraction * POLYNOMIAL(LOG_TERMS, fraction));
    // Dropping the top bit leaves the angle within a quarter turn of zero; the half turn lost flips both signs.
    float half_turns = (float)(int32_t)(for_angle << 1) * 0x1p-32f, square = half_turns * half_turns;
    radius = bits_float(float_bits(radius) ^ ((for_angle + 0x40000000u) & 0x80000000u));
    out[0] = radius * POLYNOMIAL(COSINE_TERMS, square);
    out[1] = radius * (half_turns * POLYNOMIAL(SINE_TERMS, square));
}

static void randn(float *out, Stream stream, uint64_t first, size_t groups) {
    for (uint64_t group = first; group != first + groups; group++, out += 4) {
        uint32_t words[4] = {(uint32_t)stream.offset, (uint32_t)(stream.offset >> 32), (uint32_t)group,
                             (uint32_t)(group >> 32)};
        philox(words, stream.seed);
        box_muller(out, words[0], words[1]);
        box_muller(out + 2, words[2], words[3]);
    }
}
