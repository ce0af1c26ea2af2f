// Scalars and strided runs, in the dtype and layout that a kernel wants.
#pragma once

#include "binding/torch.h"

// Elements in a staging buffer: small enough to stay in the first-level cache.
enum { CHUNK = 512 };

static inline size_t chunk_at(int64_t done, int64_t n) { return n - done < CHUNK ? (size_t)(n - done) : CHUNK; }

static inline bool is_float(Dtype dtype) { return dtype >= F16; }

// A Python bool, int or float as an element, repeated to 8 bytes. False if it is none of those or does not fit.
bool scalar_pattern(PyObject *value, Dtype dtype, uint64_t *pattern);

// Copies `n` elements of `size` bytes; the steps are in bytes.
void copy_strided(void *to, int64_t to_step, const void *from, int64_t from_step, size_t n, size_t size);

// The elements as contiguous `wanted`: the run itself if it is that already, else `buffer`. At most CHUNK are cast.
const void *staged(const Kernels *kernels, void *buffer, Dtype wanted, const char *from, int64_t step, Dtype dtype,
                   size_t n);
