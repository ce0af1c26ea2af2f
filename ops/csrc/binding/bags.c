#include <stdatomic.h>

#include "binding/convert.h"
#include "binding/indexing.h"
#include "binding/module.h"

enum { GRAIN_BYTES = 64 << 10, CACHED_BYTES = 512 << 10 };

typedef struct {
    const Kernels *kernels;
    Lookup lookup;
    Positions offsets;  // of which there are none if every bag has `length` rows
    size_t length;
    char *out;
    Dtype dtype;
    atomic_bool out_of_range;
} Bags;

static uint64_t start_of(const Bags *b, size_t bag) {
    if (!b->offsets.count) return bag * b->length;
    return bag < b->offsets.count ? position_at(b->offsets, bag) : b->lookup.rows.count;
}

static void sum_bags(int64_t first, int64_t last, void *context) {
    Bags *b = context;
    size_t out_step = b->lookup.columns * dtype_size(b->dtype);
    for (int64_t bag = first; bag < last; bag++) {
        uint64_t begin = start_of(b, bag), end = start_of(b, bag + 1);
        bool ordered = begin <= end && end <= b->lookup.rows.count && (bag > 0 || begin == 0);
        if (!ordered || !b->kernels->sum_rows(b->out + bag * out_step, b->dtype, &b->lookup, begin, end)) {
            b->out_of_range = true;
            return;
        }
    }
}

static bool view_contiguous(PyObject *object, Tensor *tensor) {
    if (!view_cpu_tensor(object, tensor)) return false;
    int64_t step = 1;
    for (int d = tensor->rank - 1; d >= 0; step *= tensor->shape[d--])
        if (tensor->shape[d] > 1 && tensor->strides[d] != step) return element_count(tensor) == 0;
    return true;
}

static Positions positions_of(const Tensor *tensor) {
    return (Positions){tensor->data, element_count(tensor), tensor->dtype == I64};
}

METHOD(embedding_bag) {
    EXPECT_ARGUMENTS(6);
    Tensor packed, indices, offsets, weights, out;
    Bags b = {.kernels = active_kernels};
    if (!view_cpu_tensor(args[0], &packed) || packed.dtype != U8 || packed.rank != 2 || packed.shape[1] < ROW_TRAILER ||
        packed.strides[1] != 1 || !view_contiguous(args[1], &indices) || !is_index(&indices) ||
        indices.rank != (args[2] == Py_None ? 2 : 1) || !dtype_from_object(args[5], &b.dtype) || !is_float(b.dtype) ||
        b.dtype == F64 || torch_is_watching())
        Py_RETURN_NONE;
    b.lookup = (Lookup){(const uint8_t *)packed.data, packed.shape[0], packed.strides[0], packed.shape[1] - ROW_TRAILER,
                        positions_of(&indices)};
    if (element_count(&packed) > CACHED_BYTES) b.lookup.fetched = b.lookup.rows.count;
    if (args[2] == Py_None) b.length = indices.shape[1];
    else if (view_contiguous(args[2], &offsets) && is_index(&offsets)) b.offsets = positions_of(&offsets);
    else Py_RETURN_NONE;
    if (args[3] != Py_None) {
        if (!view_contiguous(args[3], &weights) || weights.dtype != F32 ||
            !same_shape(&weights, indices.rank, indices.shape))
            Py_RETURN_NONE;
        b.lookup.weights = (const float *)weights.data;
    }
    int64_t bags = PyLong_AsLongLong(args[4]);
    if (PyErr_Occurred()) return NULL;

    PyObject *result = new_cpu_tensor(2, (int64_t[]){bags, b.lookup.columns}, NULL, b.dtype, &out);
    if (!result || !bags) return result;
    b.out = out.data;
    int64_t bag_bytes = (b.lookup.rows.count / bags + 1) * packed.shape[1];
    parallel_for(bags, GRAIN_BYTES / bag_bytes + 1, sum_bags, &b);
    if (b.out_of_range) Py_SETREF(result, Py_NewRef(Py_None));  // the caller will name the cause
    return result;
}
