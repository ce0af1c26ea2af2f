// C++ functions that torch exports, which answer in a few nanoseconds what takes a hundred through Python.
// They are no stable interface, so every use has a slower way beside it, for a torch that lacks one of them.
#pragma once

#include "binding/torch.h"

// An `at::Tensor` is one pointer, to its TensorImpl.
typedef void *AtTensor;

typedef struct {
    bool (*is_neg)(const AtTensor *tensor);
    bool (*is_inference)(const AtTensor *tensor);
    bool (*requires_grad)(AtTensor tensor);
    void (*bump_version)(const AtTensor *tensor);  // throws for an inference tensor outside inference mode
    int64_t (*dispatch_modes)(void);
    void *const *(*tracing_state)(void);
    int32_t (*allocate)(int64_t rank, const int64_t *shape, const int64_t *strides, int32_t scalar_type,
                        int32_t device_type, int32_t device_index, AtTensor **tensor);
    int32_t (*release)(AtTensor *tensor);
    PyObject *(*wrap)(const AtTensor *tensor);
} Shortcuts;

// NULL unless all are there and `sample`, a tensor, is laid out as `unwrap` expects.
const Shortcuts *find_shortcuts(PyObject *sample);

static inline const AtTensor *unwrap(PyObject *tensor) { return (const AtTensor *)(tensor + 1); }

// From a library that is loaded already, or NULL.
void *loaded_symbol(const char *library, const char *name);
