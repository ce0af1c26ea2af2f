// The functions of `ops._native`; _native.pyi gives their arguments. An operator returns None for a call that it does
// not take, bad arguments included, and the caller then hands that call to torch.
#pragma once

#include "binding/torch.h"

extern const Kernels *active_kernels;

#define METHOD(name) PyObject *ops_##name(PyObject *module, PyObject *const *args, Py_ssize_t count)

METHOD(fill);
METHOD(compare);
METHOD(gather);
METHOD(scatter_add);
METHOD(randn);
METHOD(reserve);
METHOD(quantize);
METHOD(dequantize);
METHOD(embedding_bag);
METHOD(plain_bags);
METHOD(describe);
METHOD(elementwise_layout);
METHOD(scalar_bits);
METHOD(tracked);
METHOD(writable);
METHOD(mark_written);

#define EXPECT_ARGUMENTS(n) \
    if (count != (n)) return PyErr_Format(PyExc_TypeError, "expected %d arguments, got %zd", (n), count)

// The output of an operator: `out` if that fits, or a new tensor if `out` is None.
// Returns a new reference: to None if `out` does not fit.
PyObject *output_for(PyObject *out, int rank, const int64_t *shape, const int64_t *strides, Dtype dtype, Tensor *view);
