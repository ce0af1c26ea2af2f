// Here the walk's elements are whole rows.
#include <stdatomic.h>

#include "binding/convert.h"
#include "binding/module.h"
#include "binding/walk.h"

enum { GRAIN_VALUES = 32768 };

typedef struct {
    const Kernels *kernels;
    Dtype dtype;  // of the values
    int64_t columns, value_step, code_step;
    atomic_bool out_of_memory;
} Rows;

static void walk_rows(Tensor out, Tensor input, Run *run, Rows *rows) {
    out.rank--, input.rank--;
    Walk walk;
    walk_begin(&walk, out.rank, out.shape);
    walk_operand(&walk, 0, &out);
    walk_operand(&walk, 1, &input);
    walk_all(&walk, GRAIN_VALUES / (rows->columns + 32) + 1, run, rows);
}

static int64_t last_step(const Tensor *tensor) {
    return tensor->strides[tensor->rank - 1] * (int64_t)dtype_size(tensor->dtype);
}

static PyObject *output_with_columns(PyObject *out, const Tensor *input, int64_t columns, Dtype dtype, Tensor *view) {
    int64_t shape[MAX_RANK];
    memcpy(shape, input->shape, input->rank * sizeof *shape);
    shape[input->rank - 1] = columns;
    return output_for(out, input->rank, shape, NULL, dtype, view);
}

static void dequantize_run(char *const at[OPERANDS], const int64_t step[OPERANDS], int64_t n, void *context) {
    const Rows *r = context;
    int64_t size = (int64_t)dtype_size(r->dtype);
    if (r->code_step == 1 && r->value_step == size) {
        r->kernels->dequantize(at[0], step[0], (const uint8_t *)at[1], step[1], n, r->columns, r->dtype);
        return;
    }
    uint8_t piece[CHUNK + ROW_TRAILER];  // a short packed row of its own
    float values[CHUNK];
    for (int64_t row = 0; row < n; row++) {
        const char *codes = at[1] + row * step[1];
        for (int64_t done = 0; done < r->columns; done += CHUNK) {
            size_t m = chunk_at(done, r->columns);
            copy_strided(piece, 1, codes + done * r->code_step, r->code_step, m, 1);
            copy_strided(piece + m, 1, codes + r->columns * r->code_step, r->code_step, ROW_TRAILER, 1);
            r->kernels->dequantize(values, 0, piece, 0, 1, m, r->dtype);
            copy_strided(at[0] + row * step[0] + done * r->value_step, r->value_step, values, size, m, size);
        }
    }
}

METHOD(dequantize) {
    EXPECT_ARGUMENTS(3);
    Tensor packed, out;
    Dtype dtype;
    if (!view_cpu_tensor(args[0], &packed) || packed.dtype != U8 || packed.rank == 0 || torch_is_watching())
        Py_RETURN_NONE;
    int64_t columns = packed.shape[packed.rank - 1] - ROW_TRAILER;
    if (columns < 0 || !dtype_from_object(args[1], &dtype) || !is_float(dtype) || dtype == F64) Py_RETURN_NONE;
    PyObject *result = output_with_columns(args[2], &packed, columns, dtype, &out);
    if (result && result != Py_None && columns)
        walk_rows(out, packed, dequantize_run,
                  &(Rows){active_kernels, dtype, columns, last_step(&out), last_step(&packed)});
    return result;
}

static void quantize_run(char *const at[OPERANDS], const int64_t step[OPERANDS], int64_t n, void *context) {
    Rows *r = context;
    int64_t size = (int64_t)dtype_size(r->dtype);
    if (r->value_step == size) {
        r->kernels->quantize((uint8_t *)at[0], step[0], at[1], step[1], n, r->columns, r->dtype);
        return;
    }
    void *dense = malloc(r->columns * size);
    if (!dense) r->out_of_memory = true;
    for (int64_t row = 0; dense && row < n; row++) {
        copy_strided(dense, size, at[1] + row * step[1], r->value_step, r->columns, size);
        r->kernels->quantize((uint8_t *)at[0] + row * step[0], 0, dense, 0, 1, r->columns, r->dtype);
    }
    free(dense);
}

METHOD(quantize) {
    EXPECT_ARGUMENTS(1);
    Tensor input, out;
    if (!view_cpu_tensor(args[0], &input) || !is_float(input.dtype) || input.dtype == F64 || torch_is_watching())
        Py_RETURN_NONE;
    int64_t columns = input.rank ? input.shape[input.rank - 1] : 0;
    if (columns == 0) Py_RETURN_NONE;
    PyObject *result = output_with_columns(Py_None, &input, columns + ROW_TRAILER, U8, &out);
    Rows rows = {active_kernels, input.dtype, columns, last_step(&input), 1};
    if (result) walk_rows(out, input, quantize_run, &rows);
    if (rows.out_of_memory) Py_SETREF(result, PyErr_NoMemory());
    return result;
}
