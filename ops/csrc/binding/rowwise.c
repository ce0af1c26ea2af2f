// Here the walk's elements are whole rows.
#include <math.h>

#include "binding/convert.h"
#include "binding/module.h"
#include "binding/walk.h"

enum { GRAIN_VALUES = 32768, WIDENED_VALUES = 1024, ROWS_TOGETHER = 8 };

typedef struct {
    const Kernels *kernels;
    Dtype dtype;  // of the values
    int64_t columns, value_step, code_step;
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

typedef struct {
    float scale, bias, inverse_scale;
} Scaling;

static Scaling scaling_of(float low, float high) {
    // Adding zero makes -0.0 and 0.0 one value, whichever the instruction set met first.
    low += 0.0f, high += 0.0f;
    float range = high - low;
    return (Scaling){range / 255.0f, low, 255.0f / (range + 1e-8f)};
}

static void quantize_run(char *const at[OPERANDS], const int64_t step[OPERANDS], int64_t n, void *context) {
    const Rows *r = context;
    _Alignas(64) float buffer[CHUNK];
    for (int64_t row = 0; row < n; row++) {
        uint8_t *codes = (uint8_t *)at[0] + row * step[0];
        const char *from = at[1] + row * step[1];
        const float *values = NULL;
        float low = INFINITY, high = -INFINITY;
        for (int64_t done = 0; done < r->columns; done += CHUNK) {
            size_t m = chunk_at(done, r->columns);
            values = staged(r->kernels, buffer, F32, from + done * r->value_step, r->value_step, r->dtype, m);
            r->kernels->extend_range(values, m, &low, &high);
        }
        Scaling scaling = scaling_of(low, high);
        for (int64_t done = 0; done < r->columns; done += CHUNK) {
            size_t m = chunk_at(done, r->columns);
            if (r->columns > CHUNK)
                values = staged(r->kernels, buffer, F32, from + done * r->value_step, r->value_step, r->dtype, m);
            r->kernels->quantize(codes + done, values, m, scaling.bias, scaling.inverse_scale);
        }
        memcpy(codes + r->columns, (float[]){scaling.scale, scaling.bias}, ROW_TRAILER);
    }
}

// For short dense rows of floats. A row's codes must wait for its range and a division, so several rows take each
// step together, and their waits overlap.
static void quantize_short_run(char *const at[OPERANDS], const int64_t step[OPERANDS], int64_t n, void *context) {
    const Rows *r = context;
    for (int64_t first = 0; first < n; first += ROWS_TOGETHER) {
        int64_t rows = n - first < ROWS_TOGETHER ? n - first : ROWS_TOGETHER;
        const char *from = at[1] + first * step[1];
        float low[ROWS_TOGETHER], high[ROWS_TOGETHER];
        Scaling scaling[ROWS_TOGETHER];
        for (int64_t i = 0; i < rows; i++) {
            low[i] = INFINITY, high[i] = -INFINITY;
            r->kernels->extend_range((const float *)(from + i * step[1]), r->columns, &low[i], &high[i]);
        }
        for (int64_t i = 0; i < rows; i++) scaling[i] = scaling_of(low[i], high[i]);
        for (int64_t i = 0; i < rows; i++) {
            uint8_t *codes = (uint8_t *)at[0] + (first + i) * step[0];
            const float *values = (const float *)(from + i * step[1]);
            r->kernels->quantize(codes, values, r->columns, scaling[i].bias, scaling[i].inverse_scale);
            memcpy(codes + r->columns, (float[]){scaling[i].scale, scaling[i].bias}, ROW_TRAILER);
        }
    }
}

// Short 16-bit rows that adjoin are widened several at a time.
static void quantize_widened_run(char *const at[OPERANDS], const int64_t step[OPERANDS], int64_t n, void *context) {
    const Rows *r = context;
    if (step[1] != 2 * r->columns) {
        quantize_run(at, step, n, context);
        return;
    }
    _Alignas(64) float values[WIDENED_VALUES];
    Rows widened = {r->kernels, F32, r->columns, 4, 1};
    for (int64_t done = 0, most = WIDENED_VALUES / r->columns; done < n; done += most) {
        int64_t rows = n - done < most ? n - done : most;
        r->kernels->widen(values, (const uint16_t *)(at[1] + done * step[1]), rows * r->columns, r->dtype);
        quantize_short_run((char *[OPERANDS]){at[0] + done * step[0], (char *)values},
                           (int64_t[OPERANDS]){step[0], 4 * r->columns}, rows, &widened);
    }
}

METHOD(quantize) {
    EXPECT_ARGUMENTS(1);
    Tensor input, out;
    if (!view_cpu_tensor(args[0], &input) || !is_float(input.dtype) || input.dtype == F64 || torch_is_watching())
        Py_RETURN_NONE;
    int64_t columns = input.rank ? input.shape[input.rank - 1] : 0;
    if (columns == 0) Py_RETURN_NONE;
    PyObject *result = output_with_columns(Py_None, &input, columns + ROW_TRAILER, U8, &out);
    Run *run = quantize_run;
    if (last_step(&input) == (int64_t)dtype_size(input.dtype) && columns <= CHUNK)
        run = input.dtype == F32 ? quantize_short_run : quantize_widened_run;
    if (result) walk_rows(out, input, run, &(Rows){active_kernels, input.dtype, columns, last_step(&input), 1});
    return result;
}
