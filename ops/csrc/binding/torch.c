#include "binding/torch.h"

#include <sys/mman.h>

#include "binding/shortcuts.h"

// The parts of DLPack 1.x that are used here.
typedef struct {
    char *data;
    int32_t device_type, device_index, rank;
    uint8_t code, bits;
    uint16_t lanes;
    const int64_t *shape, *strides;
    uint64_t byte_offset;
} DLTensor;

typedef struct {
    uint32_t major, minor;
    void *earlier_version, *allocator, *managed_from_object, *managed_to_object;
    int (*tensor_from_object)(void *object, DLTensor *out);
} ExchangeApi;

static const struct {
    const char *name;
    uint8_t dlpack_code;
    int32_t scalar_type;  // c10::ScalarType
} DTYPES[DTYPE_COUNT] = {
    [BOOL] = {"bool", 6, 11},  [U8] = {"uint8", 1, 0},    [I8] = {"int8", 0, 1},     [I16] = {"int16", 0, 2},
    [I32] = {"int32", 0, 3},   [I64] = {"int64", 0, 4},   [F16] = {"float16", 2, 5}, [BF16] = {"bfloat16", 4, 15},
    [F32] = {"float32", 2, 6}, [F64] = {"float64", 2, 7},
};

static struct {
    const ExchangeApi *exchange;
    PyObject *tensor_type, *parameter_type, *dtypes[DTYPE_COUNT];
    PyObject *is_neg, *increment_version, *result_type, *empty_strided;
    PyObject *grad_enabled, *inference_mode, *dispatch_modes, *is_tracing, *forward_ad, *dual_level_name;
    int32_t (*parallel_for)(int64_t begin, int64_t end, int64_t grain, Work *work, void *context);
    const Shortcuts *shortcuts;
} torch;

static PyObject *member(const char *module_name, const char *name, const char *inner) {
    PyObject *module = PyErr_Occurred() ? NULL : PyImport_ImportModule(module_name);
    PyObject *found = module ? PyObject_GetAttrString(module, name) : NULL;
    Py_XDECREF(module);
    if (found && inner) Py_SETREF(found, PyObject_GetAttrString(found, inner));
    return found;
}

bool connect_to_torch(void) {
    torch.tensor_type = member("torch", "Tensor", NULL);
    torch.parameter_type = member("torch.nn", "Parameter", NULL);
    for (int dtype = 0; dtype < DTYPE_COUNT; dtype++) torch.dtypes[dtype] = member("torch", DTYPES[dtype].name, NULL);
    torch.is_neg = member("torch", "Tensor", "is_neg");
    torch.increment_version = member("torch.autograd.graph", "increment_version", NULL);
    torch.result_type = member("torch", "result_type", NULL);
    torch.empty_strided = member("torch", "empty_strided", NULL);
    torch.grad_enabled = member("torch", "is_grad_enabled", NULL);
    torch.inference_mode = member("torch", "is_inference_mode_enabled", NULL);
    torch.dispatch_modes = member("ops.private", "count_dispatch_modes", NULL);
    torch.is_tracing = member("torch.jit", "is_tracing", NULL);
    torch.forward_ad = member("torch.autograd.forward_ad", "__dict__", NULL);
    PyObject *capsule = member("torch", "Tensor", "__dlpack_c_exchange_api__");
    if (!capsule || !(torch.exchange = PyCapsule_GetPointer(capsule, "dlpack_exchange_api"))) return false;
    if (!(torch.dual_level_name = PyUnicode_InternFromString("_current_level"))) return false;

    PyObject *sample = PyObject_CallNoArgs(torch.tensor_type);
    if (!sample) return false;
    torch.shortcuts = find_shortcuts(sample);
    Py_DECREF(sample);
    torch.parallel_for = loaded_symbol("libtorch_cpu.so", "torch_parallel_for");
    if (torch.exchange->major == 1 && torch.exchange->tensor_from_object && torch.parallel_for) return true;
    PyErr_SetString(PyExc_ImportError, "ops needs torch 2.11 or newer, on Linux");
    return false;
}

// A failed question counts as yes, which sends the call to torch.
static bool yes(PyObject *answer) {
    if (!answer) PyErr_Clear();
    bool truth = !answer || PyObject_IsTrue(answer);
    Py_XDECREF(answer);
    return truth;
}

static bool is_plain_type(PyObject *object) {
    return (PyObject *)Py_TYPE(object) == torch.tensor_type || (PyObject *)Py_TYPE(object) == torch.parameter_type;
}

bool view_tensor(PyObject *object, Tensor *tensor) {
    if (!is_plain_type(object)) return false;
    DLTensor found;
    if (torch.exchange->tensor_from_object(object, &found) != 0) {
        PyErr_Clear();
        return false;
    }
    Dtype dtype = 0;
    while (dtype < DTYPE_COUNT && (DTYPES[dtype].dlpack_code != found.code || 8 * dtype_size(dtype) != found.bits))
        dtype++;
    if (dtype == DTYPE_COUNT || found.lanes != 1 || found.rank > MAX_RANK) return false;
    char *data = found.data ? found.data + found.byte_offset : NULL;
    *tensor = (Tensor){data, found.rank, dtype, found.device_type, found.device_index, found.shape, found.strides};
    if (((uintptr_t)data & (dtype_size(dtype) - 1)) || (!data && element_count(tensor))) return false;
    return !(torch.shortcuts ? torch.shortcuts->is_neg(unwrap(object))
                             : yes(PyObject_CallOneArg(torch.is_neg, object)));
}

bool view_cpu_tensor(PyObject *object, Tensor *tensor) {
    return view_tensor(object, tensor) && tensor->device_type == DEVICE_CPU;
}

int64_t element_count(const Tensor *tensor) {
    int64_t count = 1;
    for (int d = 0; d < tensor->rank; d++) count *= tensor->shape[d];
    return count;
}

bool same_shape(const Tensor *tensor, int rank, const int64_t *shape) {
    return tensor->rank == rank && (rank == 0 || memcmp(tensor->shape, shape, rank * sizeof *shape) == 0);
}

bool torch_is_watching(void) {
    if (torch.shortcuts) return torch.shortcuts->dispatch_modes() || *torch.shortcuts->tracing_state();
    return yes(PyObject_CallNoArgs(torch.dispatch_modes)) || yes(PyObject_CallNoArgs(torch.is_tracing));
}

bool autograd_tracks(PyObject *tensor) {
    PyObject *dual_level = PyDict_GetItem(torch.forward_ad, torch.dual_level_name);
    if (!is_plain_type(tensor) || !dual_level || PyLong_AsLong(dual_level) >= 0) return true;
    bool required = torch.shortcuts ? torch.shortcuts->requires_grad(*unwrap(tensor))
                                    : yes(PyObject_GetAttrString(tensor, "requires_grad"));
    return required && yes(PyObject_CallNoArgs(torch.grad_enabled));
}

static bool is_inference(PyObject *tensor) {
    if (torch.shortcuts) return torch.shortcuts->is_inference(unwrap(tensor));
    return yes(PyObject_CallMethod(tensor, "is_inference", NULL));
}

bool refuses_writes(PyObject *tensor) {
    return !is_plain_type(tensor) || (is_inference(tensor) && !yes(PyObject_CallNoArgs(torch.inference_mode)));
}

PyObject *bump_version(PyObject *tensor) {
    if (!torch.shortcuts || !is_plain_type(tensor))
        return PyObject_CallFunction(torch.increment_version, "((O))", tensor);
    if (!is_inference(tensor)) torch.shortcuts->bump_version(unwrap(tensor));
    Py_RETURN_NONE;
}

bool uses_shortcuts(void) { return torch.shortcuts; }

PyObject *tuple_of(int count, const int64_t *values) {
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *item = PyLong_FromLongLong(values[i]);
        if (item) PyTuple_SET_ITEM(tuple, i, item);
        else Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *allocate_through_python(int rank, const int64_t *shape, const int64_t *strides, Dtype dtype) {
    PyObject *arguments = Py_BuildValue("(NN)", tuple_of(rank, shape), tuple_of(rank, strides));
    PyObject *keywords = arguments ? Py_BuildValue("{sOss}", "dtype", torch.dtypes[dtype], "device", "cpu") : NULL;
    PyObject *tensor = keywords ? PyObject_Call(torch.empty_strided, arguments, keywords) : NULL;
    Py_XDECREF(arguments);
    Py_XDECREF(keywords);
    return tensor;
}

void prefer_huge_pages(const Tensor *dense) {
#ifdef MADV_HUGEPAGE
    const char *data = dense->data;
    size_t bytes = element_count(dense) * dtype_size(dense->dtype);
    const uintptr_t huge = 2 << 20, start = ((uintptr_t)data + huge - 1) & -huge;
    if (bytes >= 16 * huge) madvise((void *)start, ((uintptr_t)data + bytes - start) & -huge, MADV_HUGEPAGE);
#endif
}

PyObject *new_cpu_tensor(int rank, const int64_t *shape, const int64_t *strides, Dtype dtype, Tensor *view) {
    int64_t contiguous[MAX_RANK];
    uint64_t step = 1;  // may wrap for a shape that torch then refuses
    for (int d = rank - 1; !strides && d >= 0; d--) contiguous[d] = (int64_t)step, step *= shape[d] ? shape[d] : 1;
    strides = strides ? strides : contiguous;

    AtTensor *handle;
    PyObject *tensor;
    if (torch.shortcuts &&
        torch.shortcuts->allocate(rank, shape, strides, DTYPES[dtype].scalar_type, 0, 0, &handle) == 0) {
        tensor = torch.shortcuts->wrap(handle);
        torch.shortcuts->release(handle);
    } else {
        tensor = allocate_through_python(rank, shape, strides, dtype);
    }
    DLTensor found;
    if (!tensor || torch.exchange->tensor_from_object(tensor, &found) != 0) {
        Py_XDECREF(tensor);
        return NULL;
    }
    *view = (Tensor){found.data, rank, dtype, DEVICE_CPU, 0, found.shape, found.strides};
    prefer_huge_pages(view);
    return tensor;
}

bool dtype_from_object(PyObject *object, Dtype *dtype) {
    for (*dtype = 0; *dtype < DTYPE_COUNT; ++*dtype)
        if (torch.dtypes[*dtype] == object) return true;
    return false;
}

bool promoted_dtype(PyObject *a, PyObject *b, Dtype *dtype) {
    PyObject *found = PyObject_Vectorcall(torch.result_type, (PyObject *[]){a, b}, 2, NULL);
    if (!found) PyErr_Clear();
    bool known = found && dtype_from_object(found, dtype);
    Py_XDECREF(found);
    return known;
}

void parallel_for(int64_t n, int64_t grain, int64_t least, Work *work, void *context) {
    enum { PIECES_A_GRAIN = 8 };  // torch wakes all its threads or none, so each may as well have a piece
    if (n > grain) {
        int64_t piece = grain / PIECES_A_GRAIN > least ? grain / PIECES_A_GRAIN : least;
        Py_BEGIN_ALLOW_THREADS
        if (torch.parallel_for(0, n, piece, work, context) != 0) work(0, n, context);
        Py_END_ALLOW_THREADS
    } else if (n > 0) {
        work(0, n, context);
    }
}
