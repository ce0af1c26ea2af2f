#include "binding/module.h"

const Kernels *active_kernels;

PyObject *output_for(PyObject *out, int rank, const int64_t *shape, const int64_t *strides, Dtype dtype, Tensor *view) {
    if (out == Py_None) return new_cpu_tensor(rank, shape, strides, dtype, view);
    bool fits = view_cpu_tensor(out, view) && view->dtype == dtype && same_shape(view, rank, shape);
    return Py_NewRef(fits ? out : Py_None);
}

static METHOD(instruction_sets) {
    PyObject *names = PyList_New(0);
    for (const Kernels *const *set = supported_kernels(); names && *set; set++) {
        PyObject *name = PyUnicode_FromString((*set)->name);
        if (!name || PyList_Append(names, name) < 0) Py_CLEAR(names);
        Py_XDECREF(name);
    }
    return names;
}

static METHOD(instruction_set) { return PyUnicode_FromString(active_kernels->name); }

static METHOD(uses_shortcuts) { return PyBool_FromLong(uses_shortcuts()); }

static METHOD(use_instruction_set) {
    EXPECT_ARGUMENTS(1);
    for (const Kernels *const *set = supported_kernels(); *set; set++) {
        if (PyUnicode_Check(args[0]) && PyUnicode_CompareWithASCIIString(args[0], (*set)->name) == 0) {
            active_kernels = *set;
            Py_RETURN_TRUE;
        }
    }
    Py_RETURN_FALSE;
}

#define ENTRY(name) \
    { #name, (PyCFunction)(void (*)(void))ops_##name, METH_FASTCALL, NULL }

static PyMethodDef methods[] = {
    ENTRY(fill),           ENTRY(compare),         ENTRY(gather),           ENTRY(scatter_add),
    ENTRY(randn),          ENTRY(reserve),         ENTRY(quantize),         ENTRY(dequantize),
    ENTRY(embedding_bag),  ENTRY(plain_bags),      ENTRY(describe),         ENTRY(elementwise_layout),
    ENTRY(scalar_bits),    ENTRY(tracked),         ENTRY(writable),         ENTRY(mark_written),
    ENTRY(uses_shortcuts), ENTRY(instruction_set), ENTRY(instruction_sets), ENTRY(use_instruction_set),
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "ops._native", .m_size = -1,
                                        .m_methods = methods};

PyMODINIT_FUNC PyInit__native(void) {
    active_kernels = supported_kernels()[0];
    return connect_to_torch() ? PyModule_Create(&definition) : NULL;
}
