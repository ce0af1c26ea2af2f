// Everything that this extension asks of torch. It links none of it: the entry points are looked up on import.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "kernels/kernels.h"

enum { MAX_RANK = 64 };
enum { DEVICE_CPU = 1, DEVICE_CUDA = 2 };

// A borrowed view of a tensor. Strides are in elements.
typedef struct {
    char *data;
    int rank;
    Dtype dtype;
    int32_t device_type, device_index;
    const int64_t *shape, *strides;
} Tensor;

// Sets a Python exception and returns false if this torch lacks something.
bool connect_to_torch(void);

// False for whatever torch must handle itself: subclasses, sparse, meta or lazily negated tensors, rare dtypes.
bool view_tensor(PyObject *object, Tensor *tensor);
bool view_cpu_tensor(PyObject *object, Tensor *tensor);
int64_t element_count(const Tensor *tensor);
bool same_shape(const Tensor *tensor, int rank, const int64_t *shape);

// Whether a dispatch mode or the tracer is recording operators, and would miss ours.
bool torch_is_watching(void);
bool autograd_tracks(PyObject *tensor);
bool refuses_writes(PyObject *tensor);
// Returns None, or NULL with an exception set.
PyObject *bump_version(PyObject *tensor);
bool uses_shortcuts(void);

// Contiguous if `strides` is NULL. Returns NULL, with an exception set, if there is no memory.
PyObject *new_cpu_tensor(int rank, const int64_t *shape, const int64_t *strides, Dtype dtype, Tensor *view);

// The first write to a fresh page costs a fault, which for a large output is more than the kernel itself.
void prefer_huge_pages(const Tensor *dense);

PyObject *tuple_of(int count, const int64_t *values);
bool dtype_from_object(PyObject *object, Dtype *dtype);
bool promoted_dtype(PyObject *a, PyObject *b, Dtype *dtype);

// Calls `work` on pieces of [0, n), on torch's threads and without the GIL if there is more than `grain` to do.
// It uses no more threads than there are pieces of `least`.
typedef void Work(int64_t begin, int64_t end, void *context);
void parallel_for(int64_t n, int64_t grain, int64_t least, Work *work, void *context);
