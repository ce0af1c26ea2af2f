// Each lane works on one group. The steps are those of serial.h, with fused multiply-adds.
#pragma once

#include "kernels/randn/stream.h"

// Independent vectors in flight: one alone would wait on its own multiplications.
enum { CHAINS = 2, BATCH_VECTORS = 128 / LANES };

SPECIALISED vf32 polynomial(const float *terms, size_t count, vf32 x) {
    vf32 sum = splat(terms[0]);
    for (size_t k = 1; k < count; k++) sum = fused(sum, x, splat(terms[k]));
    return sum;
}

SPECIALISED vf32 radius_of(vu32 for_radius) {
    vi32 uniform = (vi32)fused(__builtin_convertvector(for_radius, vf32), splat(0x1p-32f), splat(0x1p-33f));
    vi32 exponent = (uniform - SQRT_HALF_BITS) >> 23;
    vf32 fraction = (vf32)((vu32)uniform - ((vu32)exponent << 23)) - 1;
    vf32 whole = __builtin_convertvector(exponent, vf32) * MINUS_TWO_LN_2;
    return square_root(fused(fraction, POLYNOMIAL(LOG_TERMS, fraction), whole));
}

SPECIALISED void rotate(vf32 out[2], vf32 radius, vu32 for_angle) {
    vf32 half_turns = __builtin_convertvector((vi32)(for_angle << 1), vf32) * 0x1p-32f;
    vf32 square = half_turns * half_turns;
    radius = (vf32)((vu32)radius ^ ((for_angle + 0x40000000u) & 0x80000000u));
    out[0] = radius * POLYNOMIAL(COSINE_TERMS, square);
    out[1] = radius * (half_turns * POLYNOMIAL(SINE_TERMS, square));
}

// The words of CHAINS * LANES groups.
SPECIALISED void philox(vu32 out[CHAINS][4], const vu32 keys[PHILOX_ROUNDS][2], uint64_t offset, uint64_t first) {
    static const uint32_t counting[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    vu32 words[CHAINS][4];
    for (int chain = 0; chain < CHAINS; chain++) {
        vu32 low = (uint32_t)first + (uint32_t)(chain * LANES) + (vu32)load(counting);
        words[chain][0] = (uint32_t)offset + (vu32){0};
        words[chain][1] = (uint32_t)(offset >> 32) + (vu32){0};
        words[chain][2] = low;
        words[chain][3] = (uint32_t)(first >> 32) - (vu32)(low < (uint32_t)first);  // the carry
    }
#pragma GCC unroll 10
    for (int round = 0; round < PHILOX_ROUNDS; round++) {
        for (int chain = 0; chain < CHAINS; chain++) {
            vu32 *word = words[chain], high_0, low_0, high_1, low_1;
            multiply_wide(word[0], PHILOX_MULTIPLIER_0, &high_0, &low_0);
            multiply_wide(word[2], PHILOX_MULTIPLIER_1, &high_1, &low_1);
            word[0] = high_1 ^ (word[1] ^ keys[round][0]), word[1] = low_1;
            word[2] = high_0 ^ (word[3] ^ keys[round][1]), word[3] = low_0;
        }
    }
    for (int chain = 0; chain < CHAINS; chain++)
        for (int k = 0; k < 4; k++) out[chain][k] = words[chain][k];
}

// One short loop for each step: a single long one would be a chain of waits, too long for the processor to overlap.
static void randn(float *out, Stream stream, uint64_t first, size_t groups) {
    vu32 keys[PHILOX_ROUNDS][2], words[BATCH_VECTORS][4];
    vf32 radii[BATCH_VECTORS][2];
    for (uint32_t round = 0; round < PHILOX_ROUNDS; round++) {
        keys[round][0] = (uint32_t)stream.seed + round * PHILOX_KEY_STEP_0 + (vu32){0};
        keys[round][1] = (uint32_t)(stream.seed >> 32) + round * PHILOX_KEY_STEP_1 + (vu32){0};
    }
    for (size_t done = 0; done < groups;) {
        size_t left = (groups - done + LANES - 1) / LANES, vectors = left < BATCH_VECTORS ? left : BATCH_VECTORS;
        for (size_t v = 0; v < vectors; v += CHAINS) philox(words + v, keys, stream.offset, first + done + v * LANES);
        for (size_t v = 0; v < vectors; v++) radii[v][0] = radius_of(words[v][0]), radii[v][1] = radius_of(words[v][2]);
        for (size_t v = 0; v < vectors; v++, done += LANES) {
            vf32 values[4];
            rotate(values, radii[v][0], words[v][1]);
            rotate(values + 2, radii[v][1], words[v][3]);
            // The last groups are not left to narrower kernels: a value must not depend on where its tensor ends.
            float spare[4 * LANES];
            bool whole = done + LANES <= groups;
            store_interleaved(whole ? out + 4 * done : spare, values[0], values[1], values[2], values[3]);
            if (!whole) memcpy(out + 4 * done, spare, 4 * (groups - done) * sizeof(float));
        }
    }
}
