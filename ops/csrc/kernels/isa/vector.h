// Vector types of VECTOR_BYTES bytes. The compiler supplies their arithmetic; each instruction set's file supplies
// the primitives declared here, and NARROWER, the kernels that take what is too short for one vector.
#pragma once

#include <string.h>

#include "kernels/kernels.h"

#define VECTOR(type, name) typedef type name __attribute__((vector_size(VECTOR_BYTES)))
VECTOR(uint8_t, vu8);
VECTOR(int8_t, vi8);
VECTOR(int16_t, vi16);
VECTOR(uint16_t, vu16);
VECTOR(int32_t, vi32);
VECTOR(uint32_t, vu32);
VECTOR(int64_t, vi64);
VECTOR(uint64_t, vu64);
VECTOR(float, vf32);
VECTOR(double, vf64);

enum { LANES = VECTOR_BYTES / 4 };

SPECIALISED vu8 load(const void *from) {
    vu8 value;
    memcpy(&value, from, sizeof value);
    return value;
}

SPECIALISED void store(void *to, vu8 value) { memcpy(to, &value, sizeof value); }

SPECIALISED vf32 splat(float value) { return value - (vf32){0}; }  // unlike adding zero, this keeps -0.0

SPECIALISED vu32 choose(vi32 mask, vu32 yes, vu32 no) { return ((vu32)mask & yes) | (~(vu32)mask & no); }

// The start of the vector that covers position `i`: the last one overlaps its neighbour, so there is no tail.
SPECIALISED size_t covering(size_t i, size_t n, size_t step) { return i + step <= n ? i : n - step; }

SPECIALISED void store_uncached(void *aligned, vu8 value);
SPECIALISED void finish_uncached(void);
// Two vectors of all-ones or all-zeros lanes, as one vector of lanes half as wide.
SPECIALISED vu8 halve_masks(vu8 first, vu8 second);
// The low and the high 16 bits of the lanes of two vectors, in an order that `in_order` undoes.
SPECIALISED void split_halves(vu32 first, vu32 second, vu16 *low, vu16 *high);
SPECIALISED vu16 in_order(vu16 halves);
SPECIALISED vf32 fused(vf32 a, vf32 b, vf32 c);
SPECIALISED vf32 square_root(vf32 a);
// Where `a` is NaN these return `b`.
SPECIALISED vf32 smaller(vf32 a, vf32 b);
SPECIALISED vf32 larger(vf32 a, vf32 b);
SPECIALISED float smallest(vf32 numbers);
SPECIALISED void multiply_wide(vu32 a, uint32_t b, vu32 *high, vu32 *low);
// Writes a0 b0 c0 d0 a1 b1 ...
SPECIALISED void store_interleaved(float *to, vf32 a, vf32 b, vf32 c, vf32 d);
// Four vectors of numbers under 2^31, rounded to nearest even and held to 0 to 255. NaN becomes 0.
SPECIALISED vu8 rounded_bytes(vf32 a, vf32 b, vf32 c, vf32 d);
// Each of these moves LANES narrow values. The integers to be stored must fit.
SPECIALISED vf32 load_u8(const uint8_t *from);
SPECIALISED vu32 load_u16(const void *from);
SPECIALISED vf32 load_f16(const void *from);
SPECIALISED void store_u16(void *to, vu32 values);
SPECIALISED void store_f16(void *to, vf32 values);

// These move a whole vector of narrow values: `unpack_4` gives byte × scale + bias for each. An instruction set that
// has a better way defines WHOLE_VECTOR_MOVES.
#ifdef WHOLE_VECTOR_MOVES
SPECIALISED void unpack_4(const uint8_t *from, vf32 scale, const vf32 *bias, vf32 values[4]);
SPECIALISED void store_2_f16(uint16_t *to, vf32 first, vf32 second);
#else
SPECIALISED void unpack_4(const uint8_t *from, vf32 scale, const vf32 *bias, vf32 values[4]) {
    for (size_t k = 0; k < 4; k++) values[k] = fused(load_u8(from + k * LANES), scale, *bias);
}

SPECIALISED void store_2_f16(uint16_t *to, vf32 first, vf32 second) {
    store_f16(to, first), store_f16(to + LANES, second);
}
#endif

#include "kernels/bags/vector.h"
#include "kernels/compare/vector.h"
#include "kernels/fill/vector.h"
#include "kernels/gather/vector.h"
#include "kernels/isa/table.h"
#include "kernels/randn/vector.h"
#include "kernels/rowwise/vector.h"
