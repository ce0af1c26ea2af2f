#include "binding/convert.h"
#include "binding/module.h"

enum { GRAIN_CHUNKS = 8 };

typedef struct {
    const Kernels *kernels;
    Stream stream;
    char *out;
    int64_t count;
    Dtype dtype;
} Draw;

static void draw_chunks(int64_t begin, int64_t end, void *context) {
    const Draw *draw = context;
    _Alignas(64) float buffer[CHUNK];
    for (int64_t done = begin * CHUNK; done < end * CHUNK; done += CHUNK) {
        size_t n = chunk_at(done, draw->count);
        void *to = draw->out + done * dtype_size(draw->dtype);
        bool direct = draw->dtype == F32 && n % 4 == 0;
        draw->kernels->randn(direct ? to : buffer, draw->stream, done / 4, (n + 3) / 4);
        if (draw->dtype != F32) draw->kernels->narrow(to, buffer, n, draw->dtype);
        else if (!direct) memcpy(to, buffer, n * sizeof(float));
    }
}

// Whether the elements fill their memory without gaps, in whatever order of dimensions.
static bool is_dense(const Tensor *tensor) {
    int64_t last = 0;
    for (int d = 0; d < tensor->rank; d++) last += (tensor->shape[d] - 1) * tensor->strides[d];
    return element_count(tensor) == 0 || last + 1 == element_count(tensor);
}

METHOD(randn) {
    EXPECT_ARGUMENTS(3);
    Stream stream = {PyLong_AsUnsignedLongLongMask(args[1]), PyLong_AsUnsignedLongLongMask(args[2])};
    if (PyErr_Occurred()) return NULL;
    Tensor out;
    if (!view_cpu_tensor(args[0], &out) || !is_float(out.dtype) || out.dtype == F64 || !is_dense(&out)) Py_RETURN_NONE;
    Draw draw = {active_kernels, stream, out.data, element_count(&out), out.dtype};
    prefer_huge_pages(&out);
    parallel_for((draw.count + CHUNK - 1) / CHUNK, GRAIN_CHUNKS, 1, draw_chunks, &draw);
    return Py_NewRef(args[0]);
}

// No Python code runs between reading the offset and moving it, so no other thread can take the same block.
METHOD(reserve) {
    EXPECT_ARGUMENTS(1);
    enum { WORDS = 4 };  // torch counts the offset in 32-bit words
    static PyObject *get_offset, *set_offset, *initial_seed;
    if (!get_offset && !(get_offset = PyUnicode_InternFromString("get_offset"))) return NULL;
    if (!set_offset && !(set_offset = PyUnicode_InternFromString("set_offset"))) return NULL;
    if (!initial_seed && !(initial_seed = PyUnicode_InternFromString("initial_seed"))) return NULL;
    PyObject *current = PyObject_CallMethodNoArgs(args[0], get_offset);
    if (!current) return NULL;
    unsigned long long offset = PyLong_AsUnsignedLongLongMask(current);
    Py_DECREF(current);
    PyObject *next = PyLong_FromUnsignedLongLong(offset + WORDS);
    PyObject *done = next ? PyObject_CallMethodOneArg(args[0], set_offset, next) : NULL;
    Py_XDECREF(next);
    if (!done) return NULL;
    Py_DECREF(done);
    return Py_BuildValue("(NK)", PyObject_CallMethodNoArgs(args[0], initial_seed), offset / WORDS);
}
