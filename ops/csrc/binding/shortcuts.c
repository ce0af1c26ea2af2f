#include "binding/shortcuts.h"

#include <dlfcn.h>

void *loaded_symbol(const char *library, const char *name) {
    void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    return handle ? dlsym(handle, name) : NULL;
}

const Shortcuts *find_shortcuts(PyObject *sample) {
    static Shortcuts found;
    const char *disabled = getenv("OPS_NO_SHORTCUTS");
    PyObject *address = PyObject_GetAttrString(sample, "_cdata");
    bool usable = address && PyLong_AsVoidPtr(address) == *unwrap(sample) && !(disabled && *disabled);
    Py_XDECREF(address);
    PyErr_Clear();
    // The Python library's handle also finds the symbols of the libraries that it links.
#define FIND(member, name) usable = usable && (found.member = loaded_symbol("libtorch_python.so", name))
    FIND(is_neg, "_ZN2at6native6is_negERKNS_6TensorE");
    FIND(is_inference, "_ZN2at6native12is_inferenceERKNS_6TensorE");
    FIND(requires_grad, "_ZNK3c1010TensorImpl13requires_gradEv");
    FIND(bump_version, "_ZN5torch8autograd4impl12bump_versionERKN2at6TensorE");
    FIND(dispatch_modes, "_ZN3c104impl20TorchDispatchModeTLS9stack_lenEv");
    FIND(tracing_state, "_ZN5torch3jit6tracer15getTracingStateEv");
    FIND(allocate, "aoti_torch_empty_strided");
    FIND(release, "aoti_torch_delete_tensor_object");
    FIND(wrap, "_Z16THPVariable_WrapRKN2at10TensorBaseE");
    return usable ? &found : NULL;
}
