#include <stdatomic.h>

#include "binding/convert.h"
#include "binding/indexing.h"
#include "binding/module.h"

enum { GRAIN_BYTES = 64 << 10, CACHED_BYTES = 512 << 10 };

typedef struct {
    const Kernels *kernels;
    Lookup lookup;
    char *out;
    Dtype dtype;
    atomic_bool out_of_range;
} Bags;

static void sum_bags(int64_t first, int64_t last, void *context) {
    Bags *b = context;
    if (!b->kernels->sum_bags(b->out, b->dtype, &b->lookup, first, last)) b->out_of_range = true;
}

static bool view_contiguous(PyObject *object, Tensor *tensor) {
    if (!view_tensor(object, tensor)) return false;
    int64_t step = 1;
    for (int d = tensor->rank - 1; d >= 0; step *= tensor->shape[d--])
        if (tensor->shape[d] > 1 && tensor->strides[d] != step) return element_count(tensor) == 0;
    return true;
}

static Positions positions_of(const Tensor *tensor) {
    return (Positions){tensor->data, element_count(tensor), tensor->dtype == I64};
}

typedef struct {
    Tensor packed, indices, offsets, weights;  // the last two have no rank if they are not given
    Dtype dtype;
} Arguments;

static bool view_beside(const Tensor *packed, PyObject *object, Tensor *tensor) {
    return view_contiguous(object, tensor) && tensor->device_type == packed->device_type &&
           tensor->device_index == packed->device_index;
}

// Whether they are valid, and a kernel can take them as they are.
static bool view_arguments(PyObject *const *args, Arguments *a) {
    *a = (Arguments){0};
    bool has_offsets = args[2] != Py_None, has_weights = args[3] != Py_None;
    if (!view_tensor(args[0], &a->packed) || a->packed.dtype != U8 || a->packed.rank != 2 ||
        a->packed.shape[1] < ROW_TRAILER || a->packed.strides[1] != 1)
        return false;
    if (!view_beside(&a->packed, args[1], &a->indices) || !is_index(&a->indices) ||
        a->indices.rank != (has_offsets ? 1 : 2))
        return false;
    if (has_offsets &&
        !(view_beside(&a->packed, args[2], &a->offsets) && is_index(&a->offsets) && a->offsets.rank == 1))
        return false;
    if (has_weights && !(view_beside(&a->packed, args[3], &a->weights) && a->weights.dtype == F32 &&
                         same_shape(&a->weights, a->indices.rank, a->indices.shape)))
        return false;
    return dtype_from_object(args[5], &a->dtype) && is_float(a->dtype) && a->dtype != F64 && !torch_is_watching();
}

METHOD(plain_bags) {
    EXPECT_ARGUMENTS(6);
    Arguments a;
    if (!PyBool_Check(args[4]) || !view_arguments(args, &a) || (a.weights.rank && autograd_tracks(args[3])))
        return PyLong_FromLong(0);
    int64_t bags = a.offsets.rank ? a.offsets.shape[0] - (args[4] == Py_True) : a.indices.shape[0];
    return PyLong_FromLongLong(bags > 0 ? bags : 0);
}

METHOD(embedding_bag) {
    EXPECT_ARGUMENTS(6);
    Arguments a;
    if (!view_arguments(args, &a) || a.packed.device_type != DEVICE_CPU) Py_RETURN_NONE;
    int64_t bags = PyLong_AsLongLong(args[4]), row_bytes = a.packed.shape[1];
    if (PyErr_Occurred()) return NULL;
    Bags b = {.kernels = active_kernels, .dtype = a.dtype};
    b.lookup = (Lookup){(const uint8_t *)a.packed.data, a.packed.shape[0],        a.packed.strides[0],
                        row_bytes - ROW_TRAILER,        positions_of(&a.indices), (const float *)a.weights.data};
    if (element_count(&a.packed) > CACHED_BYTES) b.lookup.fetched = b.lookup.rows.count;
    if (a.offsets.rank) b.lookup.offsets = positions_of(&a.offsets);
    else b.lookup.length = a.indices.shape[1];

    Tensor out;
    PyObject *result = new_cpu_tensor(2, (int64_t[]){bags, b.lookup.columns}, NULL, b.dtype, &out);
    if (!result || !bags) return result;
    b.out = out.data;
    int64_t bag_bytes = (b.lookup.rows.count / bags + 1) * row_bytes;
    parallel_for(bags, GRAIN_BYTES / bag_bytes + 1, 1, sum_bags, &b);
    if (b.out_of_range) Py_SETREF(result, Py_NewRef(Py_None));  // the caller will name the cause
    return result;
}
