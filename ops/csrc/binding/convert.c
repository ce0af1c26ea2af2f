#include "binding/convert.h"

#include <float.h>

#include "kernels/half.h"

static uint64_t repeated(uint64_t element, size_t size) {
    if (size < 8) element &= (UINT64_C(1) << 8 * size) - 1;
    for (size_t bits = 8 * size; bits < 64; bits *= 2) element |= element << bits;
    return element;
}

bool scalar_pattern(PyObject *value, Dtype dtype, uint64_t *pattern) {
    static const struct {
        double low, high;
    } ranges[DTYPE_COUNT] = {
        [BOOL] = {-DBL_MAX, DBL_MAX},   [U8] = {0, UINT8_MAX},
        [I8] = {INT8_MIN, INT8_MAX},    [I16] = {INT16_MIN, INT16_MAX},
        [I32] = {INT32_MIN, INT32_MAX}, [I64] = {-0x1p63, 0x1p63},
        [F16] = {-65504, 65504},        [BF16] = {-0x1.fep127, 0x1.fep127},
        [F32] = {-FLT_MAX, FLT_MAX},    [F64] = {-DBL_MAX, DBL_MAX},
    };
    bool is_integer = PyLong_CheckExact(value) || PyBool_Check(value);
    if (!is_integer && !PyFloat_Check(value)) return false;
    int overflow = 0;
    int64_t integer = is_integer ? PyLong_AsLongLongAndOverflow(value, &overflow) : 0;
    double real = is_integer ? (double)integer : PyFloat_AS_DOUBLE(value);
    bool in_range =
        real >= ranges[dtype].low && real <= ranges[dtype].high && !(dtype == I64 && !is_integer && real == 0x1p63);
    if (overflow || !(in_range || (!isfinite(real) && (is_float(dtype) || dtype == BOOL)))) return false;

    float single = is_integer ? (float)integer : (float)real;
    uint64_t element;
    if (dtype == BOOL) element = real != 0;
    else if (dtype == F64) memcpy(&element, &real, sizeof element);
    else if (dtype == F32) element = float_bits(single);
    else if (is_float(dtype)) element = narrowed(single, dtype);
    else element = (uint64_t)(is_integer ? integer : (int64_t)real);
    *pattern = repeated(element, dtype_size(dtype));
    return true;
}

SPECIALISED void copy_sized(char *to, int64_t to_step, const char *from, int64_t from_step, size_t n, size_t size) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < (int64_t)n; i++) memcpy(to + i * to_step, from + i * from_step, size);
}

void copy_strided(void *to, int64_t to_step, const void *from, int64_t from_step, size_t n, size_t size) {
    switch (size) {
    case 1: copy_sized(to, to_step, from, from_step, n, 1); break;
    case 2: copy_sized(to, to_step, from, from_step, n, 2); break;
    case 4: copy_sized(to, to_step, from, from_step, n, 4); break;
    default: copy_sized(to, to_step, from, from_step, n, 8); break;
    }
}

#define CAST_FROM(from_type, to_type)                                                          \
    for (size_t i = 0; i < n; i++) ((to_type *)to)[i] = (to_type)((const from_type *)from)[i]; \
    break

// Type promotion never turns a float into an integer, so those casts are compiled but not reached.
#define CAST_TO(type)                   \
    switch (dtype) {                    \
    case I8: CAST_FROM(int8_t, type);   \
    case I16: CAST_FROM(int16_t, type); \
    case I32: CAST_FROM(int32_t, type); \
    case I64: CAST_FROM(int64_t, type); \
    case F32: CAST_FROM(float, type);   \
    case F64: CAST_FROM(double, type);  \
    default: CAST_FROM(uint8_t, type);  \
    }                                   \
    break

// Neither dtype is a 16-bit float.
static void cast(void *restrict to, Dtype wanted, const void *restrict from, Dtype dtype, size_t n) {
    switch (wanted) {
    case I16: CAST_TO(int16_t);
    case I32: CAST_TO(int32_t);
    case I64: CAST_TO(int64_t);
    case F32: CAST_TO(float);
    case F64: CAST_TO(double);
    default: CAST_TO(uint8_t);
    }
}

static const void *contiguous(const Kernels *kernels, void *buffer, const char *from, int64_t step, size_t size,
                              size_t n) {
    if (step == (int64_t)size || n == 1) return from;
    if (step == 0) {
        uint64_t element = 0;
        memcpy(&element, from, size);
        kernels->fill(buffer, repeated(element, size), n * size, false);
    } else {
        copy_strided(buffer, (int64_t)size, from, step, n, size);
    }
    return buffer;
}

const void *staged(const Kernels *kernels, void *buffer, Dtype wanted, const char *from, int64_t step, Dtype dtype,
                   size_t n) {
    if (dtype == wanted) return contiguous(kernels, buffer, from, step, dtype_size(dtype), n);
    _Alignas(64) char packed[CHUNK * 8];
    _Alignas(64) float singles[CHUNK];
    const void *values = contiguous(kernels, packed, from, step, dtype_size(dtype), n);

    uint8_t flags[CHUNK];
    if (dtype == BOOL) {  // any byte but zero is true
        for (size_t i = 0; i < n; i++) flags[i] = ((const uint8_t *)values)[i] != 0;
        values = flags;
    }
    // 16-bit floats come and go by way of float32, as they do in torch.
    if (dtype == F16 || dtype == BF16) {
        kernels->widen(wanted == F32 ? buffer : singles, values, n, dtype);
        if (wanted == F32) return buffer;
        values = singles, dtype = F32;
    }
    if (wanted == F16 || wanted == BF16) {
        if (dtype != F32) cast(singles, F32, values, dtype, n), values = singles;
        kernels->narrow(buffer, values, n, wanted);
    } else {
        cast(buffer, wanted, values, dtype, n);
    }
    return buffer;
}
