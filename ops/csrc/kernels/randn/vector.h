// Each lane works on one group. The steps are those of serial.h, with fused multiply-adds.
#pragma once

#include "kernels/randn/stream.h"

// Independent vectors in flight: one alone would wait on its own multiplications.
enum { CHAINS = 2 };

SPECIALISED vf32 polynomial(const float *terms, size_t count, vf32 x) {
    vf32 sum = splat(terms[0]);
    for (size_t k = 1; k < count; k++) sum = fused(sum, x, splat(terms[k]));
    return sum;
}

SPECIALISED void box_muller(vf32 out[2], vu32 for_radius, vu32 for_angle) {
    vi32 uniform = (vi32)fused(__builtin_convertvector(for_radius, vf32), splat(0x1p-32f), splat(0x1p-33f));
    vi32 exponent = (uniform - SQRT_HALF_BITS) >> 23;
    vf32 fraction = (vf32)((vu32)uniform - ((vu32)exponent << 23)) - 1;
    vf32 whole = __builtin_convertvector(exponent, vf32) * MINUS_TWO_LN_2;
    vf32 radius = square_root(fused(fraction, POLYNOMIAL(LOG_TERMS, fraction), whole));
    vf32 half_turns = __builtin_convertvector((vi32)(for_angle << 1), vf32) * 0x1p-32f;
    vf32 square = half_turns * half_turns;
    radius = (vf32)((vu32)radius ^ ((for_angle + 0x40000000u) & 0x80000000u));
    out[0] = radius * POLYNOMIAL(COSINE_TERMS, square);
    out[1] = radius * (half_turns * POLYNOMIAL(SINE_TERMS, square));
}

// Writes CHAINS * LANES groups.
static void randn_block(float *out, Stream stream, uint64_t first) {
    static const uint32_t counting[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    vu32 words[CHAINS][4];
    for (int chain = 0; chain < CHAINS; chain++) {
        vu32 low = (uint32_t)first + (uint32_t)(chain * LANES) + (vu32)load(counting);
        words[chain][0] = (uint32_t)stream.offset + (vu32){0};
        words[chain][1] = (uint32_t)(stream.offset >> 32) + (vu32){0};
        words[chain][2] = low;
        words[chain][3] = (uint32_t)(first >> 32) - (vu32)(low < (uint32_t)first);  // the carry
    }
    vu32 key_0 = (uint32_t)stream.seed + (vu32){0}, key_1 = (uint32_t)(stream.seed >> 32) + (vu32){0};
#pragma GCC unroll 10
    for (int round = 0; round < PHILOX_ROUNDS; round++, key_0 += PHILOX_KEY_STEP_0, key_1 += PHILOX_KEY_STEP_1) {
        for (int chain = 0; chain < CHAINS; chain++) {
            vu32 *word = words[chain], high_0, low_0, high_1, low_1;
            multiply_wide(word[0], PHILOX_MULTIPLIER_0, &high_0, &low_0);
            multiply_wide(word[2], PHILOX_MULTIPLIER_1, &high_1, &low_1);
            word[0] = high_1 ^ (word[1] ^ key_0), word[1] = low_1;
            word[2] = high_0 ^ (word[3] ^ key_1), word[3] = low_0;
        }
    }
#pragma GCC unroll 4
    for (int chain = 0; chain < CHAINS; chain++) {
        vf32 values[4];
        box_muller(values, words[chain][0], words[chain][1]);
        box_muller(values + 2, words[chain][2], words[chain][3]);
        store_interleaved(out + chain * 4 * LANES, values[0], values[1], values[2], values[3]);
    }
}

static void randn(float *out, Stream stream, uint64_t first, size_t groups) {
    size_t done = 0;
    for (; done + CHAINS * LANES <= groups; done += CHAINS * LANES) randn_block(out + 4 * done, stream, first + done);
    if (done < groups) {  // not by narrower kernels: a value must not depend on where its tensor ends
        float spare[4 * CHAINS * LANES];
        randn_block(spare, stream, first + done);
        memcpy(out + 4 * done, spare, 4 * (groups - done) * sizeof(float));
    }
}
