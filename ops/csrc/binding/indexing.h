// The arguments that gather and scatter_add share.
#pragma once

#include "binding/torch.h"

// torch treats a 0-d tensor as one of a single element here.
static inline Tensor at_least_1d(Tensor tensor) {
    static const int64_t one = 1;
    if (tensor.rank == 0) tensor.rank = 1, tensor.shape = tensor.strides = &one;
    return tensor;
}

static inline bool is_index(const Tensor *tensor) { return tensor->dtype == I64 || tensor->dtype == I32; }

static inline int64_t index_at(const char *at, Dtype dtype) {
    return dtype == I64 ? *(const int64_t *)at : *(const int32_t *)at;
}

// The dimension, counted from the front; or -1 if it is none, or if `index` cannot pick from `indexed` along it.
static inline int indexed_dimension(const Tensor *indexed, PyObject *dimension, const Tensor *index) {
    if (!PyLong_CheckExact(dimension) || !is_index(index) || index->rank != indexed->rank) return -1;
    int overflow;
    long dim = PyLong_AsLongAndOverflow(dimension, &overflow);
    if (overflow || dim < -indexed->rank || dim >= indexed->rank) return -1;
    dim += dim < 0 ? indexed->rank : 0;
    for (int d = 0; d < indexed->rank; d++)
        if (d != dim && index->shape[d] > indexed->shape[d]) return -1;
    return (int)dim;
}
