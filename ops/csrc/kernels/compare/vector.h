#pragma once

#include "kernels/half.h"

#define RELATE(relation, a, b)              \
    ((relation) == LT   ? (vu8)((a) < (b))  \
     : (relation) == LE ? (vu8)((a) <= (b)) \
     : (relation) == EQ ? (vu8)((a) == (b)) \
     : (relation) == NE ? (vu8)((a) != (b)) \
                        : (vu8)((a) == 0) ^ (vu8)((b) == 0))

// 16-bit floats are compared as integers, twice as many at a time as widening would allow.
SPECIALISED vu8 relate_halves(Relation relation, vi16 a, vi16 b, int16_t infinity) {
    vi16 a_size = a & 0x7fff, b_size = b & 0x7fff;
    if (relation == XOR) return RELATE(XOR, a_size, b_size);
    vi16 a_order = (a_size ^ (a >> 15)) - (a >> 15), b_order = (b_size ^ (b >> 15)) - (b >> 15);
    vu8 holds = RELATE(relation, a_order, b_order), has_nan = (vu8)((a_size > infinity) | (b_size > infinity));
    return relation == NE ? holds | has_nan : holds & ~has_nan;
}

// Any byte but zero is true, as in torch.
SPECIALISED vu8 relate_flags(Relation relation, vu8 a, vu8 b) {
    vu8 not_a = (vu8)(a == 0), not_b = (vu8)(b == 0);
    if (relation == LT) return not_a & ~not_b;
    if (relation == LE) return not_a | ~not_b;
    return relation == EQ ? ~(not_a ^ not_b) : not_a ^ not_b;
}

SPECIALISED vu8 relate(Relation relation, Dtype dtype, const char *left, const char *right) {
    vu8 a = load(left), b = load(right);
    switch (dtype) {
    case BOOL: return relate_flags(relation, a, b);
    case I8: return RELATE(relation, (vi8)a, (vi8)b);
    case I16: return RELATE(relation, (vi16)a, (vi16)b);
    case I32: return RELATE(relation, (vi32)a, (vi32)b);
    case I64: return RELATE(relation, (vi64)a, (vi64)b);
    case F16: return relate_halves(relation, (vi16)a, (vi16)b, F16_INFINITY);
    case BF16: return relate_halves(relation, (vi16)a, (vi16)b, BF16_INFINITY);
    case F32: return RELATE(relation, (vf32)a, (vf32)b);
    case F64: return RELATE(relation, (vf64)a, (vf64)b);
    default: return RELATE(relation, a, b);
    }
}

// The masks of 2, 4 or 8 vectors of elements, as one vector.
#define RELATE_SEVERAL(name, half, count)                                                \
    SPECIALISED vu8 name(Relation relation, Dtype dtype, const char *a, const char *b) { \
        size_t middle = count / 2 * VECTOR_BYTES;                                        \
        vu8 first = half(relation, dtype, a, b); /* so that the loads ascend */          \
        return halve_masks(first, half(relation, dtype, a + middle, b + middle));        \
    }
RELATE_SEVERAL(relate_2, relate, 2)
RELATE_SEVERAL(relate_4, relate_2, 4)
RELATE_SEVERAL(relate_8, relate_4, 8)

// The hardware prefetches these streams. Doing so here too nearly halves the speed on a Zen 4.
SPECIALISED void compare_block(Relation relation, Dtype dtype, const char *a, const char *b, uint8_t *out, size_t i) {
    size_t size = dtype_size(dtype);
    a += i * size, b += i * size;
    vu8 mask = size == 1   ? relate(relation, dtype, a, b)
               : size == 2 ? relate_2(relation, dtype, a, b)
               : size == 4 ? relate_4(relation, dtype, a, b)
                           : relate_8(relation, dtype, a, b);
    store(out + i, mask & 1);
}

SPECIALISED void compare_all(Relation relation, Dtype dtype, const void *a, const void *b, uint8_t *out, size_t n) {
    for (size_t i = 0; i < n - VECTOR_BYTES; i += VECTOR_BYTES) compare_block(relation, dtype, a, b, out, i);
    compare_block(relation, dtype, a, b, out, n - VECTOR_BYTES);
}

#define VECTOR_COMPARE(DTYPE)                                                                              \
    static void compare_##DTYPE(Relation relation, const void *a, const void *b, uint8_t *out, size_t n) { \
        if (n < VECTOR_BYTES) NARROWER.compare[DTYPE](relation, a, b, out, n);                             \
        else if (relation == LT) compare_all(LT, DTYPE, a, b, out, n);                                     \
        else if (relation == LE) compare_all(LE, DTYPE, a, b, out, n);                                     \
        else if (relation == EQ) compare_all(EQ, DTYPE, a, b, out, n);                                     \
        else if (relation == NE) compare_all(NE, DTYPE, a, b, out, n);                                     \
        else compare_all(XOR, DTYPE, a, b, out, n);                                                        \
    }
VECTOR_COMPARE(BOOL)
VECTOR_COMPARE(U8)
VECTOR_COMPARE(I8)
VECTOR_COMPARE(I16)
VECTOR_COMPARE(I32)
VECTOR_COMPARE(I64)
VECTOR_COMPARE(F16)
VECTOR_COMPARE(BF16)
VECTOR_COMPARE(F32)
VECTOR_COMPARE(F64)
