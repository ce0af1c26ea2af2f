// Questions about tensors on any device, which would take several times as long to ask from Python.
#include "binding/convert.h"
#include "binding/layout.h"
#include "binding/module.h"

enum { MOST_DESCRIBED = 4 };

METHOD(describe) {
    if (count < 1 || count > MOST_DESCRIBED) return PyErr_Format(PyExc_TypeError, "expected 1 to 4 tensors");
    if (torch_is_watching()) Py_RETURN_NONE;
    int64_t words[MOST_DESCRIBED * (2 * MAX_RANK + 2)], *next = words;
    Tensor tensors[MOST_DESCRIBED];
    for (Py_ssize_t i = 0; i < count; i++) {
        Tensor *tensor = &tensors[i];
        if (!view_tensor(args[i], tensor)) Py_RETURN_NONE;
        if (tensor->device_type != tensors[0].device_type || tensor->device_index != tensors[0].device_index)
            Py_RETURN_NONE;
        *next++ = tensor->rank << 16 | tensor->dtype << 8 | (int64_t)((uintptr_t)tensor->data % 16);
        *next++ = (int64_t)tensor->device_type << 32 | (uint32_t)tensor->device_index;
        for (int d = 0; d < tensor->rank; d++) *next++ = tensor->shape[d], *next++ = tensor->strides[d];
    }
    return PyBytes_FromStringAndSize((const char *)words, (next - words) * sizeof *words);
}

METHOD(elementwise_layout) {
    EXPECT_ARGUMENTS(3);
    Tensor a, b = {0};
    Dtype common;
    Layout layout;
    if (!view_tensor(args[0], &a) || (args[1] != Py_None && !view_tensor(args[1], &b)) ||
        !dtype_from_object(args[2], &common) || !elementwise_layout(&a, &b, common, &layout))
        Py_RETURN_NONE;
    return Py_BuildValue("(NN)", tuple_of(layout.rank, layout.shape), tuple_of(layout.rank, layout.strides));
}

METHOD(scalar_bits) {
    EXPECT_ARGUMENTS(2);
    Dtype dtype;
    uint64_t pattern;
    if (!dtype_from_object(args[1], &dtype) || !scalar_pattern(args[0], dtype, &pattern)) Py_RETURN_NONE;
    return PyLong_FromLongLong((int64_t)pattern);
}

METHOD(tracked) {
    EXPECT_ARGUMENTS(1);
    return PyBool_FromLong(autograd_tracks(args[0]));
}

METHOD(mark_written) {
    EXPECT_ARGUMENTS(1);
    return bump_version(args[0]);
}

static char *end_of(const Tensor *tensor) {
    int64_t last = 0;
    for (int d = 0; d < tensor->rank; d++) last += (tensor->shape[d] - 1) * tensor->strides[d];
    return tensor->data + (last + 1) * (int64_t)dtype_size(tensor->dtype);
}

// Errs towards yes: every dimension must step over all the smaller ones.
static bool may_overlap_itself(const Tensor *tensor) {
    for (int d = 0; d < tensor->rank; d++) {
        int64_t inside = 0;
        for (int other = 0; other < tensor->rank; other++)
            if (other != d && tensor->strides[other] <= tensor->strides[d])
                inside += (tensor->shape[other] - 1) * tensor->strides[other];
        if (tensor->shape[d] > 1 && tensor->strides[d] <= inside) return true;
    }
    return false;
}

METHOD(writable) {
    if (count < 1) return PyErr_Format(PyExc_TypeError, "expected a tensor");
    if (autograd_tracks(args[0]) || refuses_writes(args[0])) Py_RETURN_FALSE;
    if (count == 1) Py_RETURN_TRUE;
    Tensor out, input;
    if (!view_tensor(args[0], &out)) Py_RETURN_FALSE;
    if (element_count(&out) == 0) Py_RETURN_TRUE;
    for (Py_ssize_t i = 1; i < count; i++)
        if (view_tensor(args[i], &input) && element_count(&input) && input.data < end_of(&out) &&
            out.data < end_of(&input))
            Py_RETURN_FALSE;
    return PyBool_FromLong(!may_overlap_itself(&out));
}
