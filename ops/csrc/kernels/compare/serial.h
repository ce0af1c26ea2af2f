#pragma once

#include "kernels/half.h"

#define SERIAL_COMPARE(DTYPE, type, VALUE)                                                                        \
    static void compare_##DTYPE(Relation relation, const void *left, const void *right, uint8_t *out, size_t n) { \
        const type *a = left, *b = right;                                                                         \
        switch (relation) {                                                                                       \
        case LT:                                                                                                  \
            for (size_t i = 0; i < n; i++) out[i] = VALUE(a[i]) < VALUE(b[i]);                                    \
            break;                                                                                                \
        case LE:                                                                                                  \
            for (size_t i = 0; i < n; i++) out[i] = VALUE(a[i]) <= VALUE(b[i]);                                   \
            break;                                                                                                \
        case EQ:                                                                                                  \
            for (size_t i = 0; i < n; i++) out[i] = VALUE(a[i]) == VALUE(b[i]);                                   \
            break;                                                                                                \
        case NE:                                                                                                  \
            for (size_t i = 0; i < n; i++) out[i] = VALUE(a[i]) != VALUE(b[i]);                                   \
            break;                                                                                                \
        default:                                                                                                  \
            for (size_t i = 0; i < n; i++) out[i] = (VALUE(a[i]) == 0) != (VALUE(b[i]) == 0);                     \
            break;                                                                                                \
        }                                                                                                         \
    }

// Any byte but zero is true, as in torch.
SERIAL_COMPARE(BOOL, uint8_t, (bool))
SERIAL_COMPARE(U8, uint8_t, )
SERIAL_COMPARE(I8, int8_t, )
SERIAL_COMPARE(I16, int16_t, )
SERIAL_COMPARE(I32, int32_t, )
SERIAL_COMPARE(I64, int64_t, )
SERIAL_COMPARE(F16, uint16_t, f16_float)
SERIAL_COMPARE(BF16, uint16_t, bf16_float)
SERIAL_COMPARE(F32, float, )
SERIAL_COMPARE(F64, double, )
