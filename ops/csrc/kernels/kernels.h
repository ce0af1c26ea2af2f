// The kernels of one instruction set. They work on plain contiguous memory, and know neither Python nor torch.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "kernels/bags/lookup.h"

typedef enum { BOOL, U8, I8, I16, I32, I64, F16, BF16, F32, F64, DTYPE_COUNT } Dtype;

// `gt` and `ge` are `lt` and `le` with the operands swapped.
typedef enum { LT, LE, EQ, NE, XOR, RELATION_COUNT } Relation;

// A packed row ends in its float32 scale and bias.
enum { ROW_TRAILER = 8 };

typedef struct {
    uint64_t seed, offset;
} Stream;

typedef void Compare(Relation relation, const void *a, const void *b, uint8_t *out, size_t n);

typedef struct {
    const char *name;
    // `pattern` is the element repeated to 8 bytes. `uncached` asks for stores that bypass the cache.
    void (*fill)(void *out, uint64_t pattern, size_t bytes, bool uncached);
    Compare *compare[DTYPE_COUNT];
    // Elements are `size` bytes. Returns false, having read nothing outside the row, if an index is out of range.
    bool (*gather)(void *out, const void *row, size_t width, const int64_t *index, size_t n, size_t size);
    // Writes the four values of each of `groups` groups, starting at group `first` of the stream.
    void (*randn)(float *out, Stream stream, uint64_t first, size_t groups);
    // The steps between rows are in bytes. `dtype` is F16, BF16 or F32.
    void (*dequantize)(void *out, ptrdiff_t out_step, const uint8_t *packed, ptrdiff_t packed_step, size_t rows,
                       size_t columns, Dtype dtype);
    void (*quantize)(uint8_t *packed, ptrdiff_t packed_step, const void *values, ptrdiff_t values_step, size_t rows,
                     size_t columns, Dtype dtype);
    // Writes the rows of `out` from `first` to `last`. Each is its bag's rows, added in order and in float32. False if
    // a row is not in the table, or the offsets are out of order.
    bool (*sum_bags)(void *out, Dtype dtype, const Lookup *lookup, size_t first, size_t last);
    void (*add)(float *sums, const float *values, size_t n);
    // Between float32 and F16 or BF16.
    void (*narrow)(uint16_t *out, const float *values, size_t n, Dtype dtype);
    void (*widen)(float *out, const uint16_t *values, size_t n, Dtype dtype);
} Kernels;

extern const Kernels serial_kernels, avx2_short_kernels, avx2_kernels, avx512_kernels, neon_kernels;

// The sets that this processor can run, best first, then NULL.
const Kernels *const *supported_kernels(void);

// The size of one core's second-level cache, which `supported_kernels` finds out.
extern size_t second_level_bytes;

static inline size_t dtype_size(Dtype dtype) {
    static const uint8_t sizes[DTYPE_COUNT] = {1, 1, 1, 2, 4, 8, 2, 2, 4, 8};
    return sizes[dtype];
}

// For a function whose arguments are constants at each call, so that the branches on them vanish.
#define SPECIALISED static inline __attribute__((always_inline))
