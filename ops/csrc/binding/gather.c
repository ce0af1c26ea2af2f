#include <stdatomic.h>

#include "binding/convert.h"
#include "binding/indexing.h"
#include "binding/module.h"
#include "binding/walk.h"

enum { GRAIN = 16384, CACHED_BYTES = 512 << 10, FEW = 32 };
enum { COPIED_GRAIN_BYTES = 128 << 10, COPIED_ROW = 64 };  // whole rows of so many elements go at the speed of a copy
enum { OUT, INDEX, INPUT };

typedef struct {
    const Kernels *kernels;
    Dtype index_dtype;
    size_t size, width;
    int64_t dim_step;
    atomic_bool out_of_range;
} Gather;

SPECIALISED bool gather_sized(const Gather *g, char *out, const char *input, const int64_t step[OPERANDS],
                              const int64_t *index, int64_t n, size_t size) {
    int64_t out_step = step[OUT], input_step = step[INPUT], dim_step = g->dim_step;
    size_t width = g->width;
#pragma GCC unroll 4
    for (int64_t i = 0; i < n; i++) {
        int64_t position = index[i];
        if ((uint64_t)position >= width) return false;
        memcpy(out + i * out_step, input + i * input_step + position * dim_step, size);
    }
    return true;
}

static bool gather_piece(const Gather *g, char *out, const char *input, const int64_t step[OPERANDS],
                         const int64_t *index, int64_t n) {
    if (step[OUT] == (int64_t)g->size && step[INPUT] == 0 && g->dim_step == (int64_t)g->size)
        return g->kernels->gather(out, input, g->width, index, n, g->size);
    switch (g->size) {
    case 1: return gather_sized(g, out, input, step, index, n, 1);
    case 2: return gather_sized(g, out, input, step, index, n, 2);
    case 4: return gather_sized(g, out, input, step, index, n, 4);
    default: return gather_sized(g, out, input, step, index, n, 8);
    }
}

// All `n` elements have one index, as where whole rows are picked.
static bool gather_slice(const Gather *g, char *const at[OPERANDS], const int64_t step[OPERANDS], int64_t n) {
    int64_t position = index_at(at[INDEX], g->index_dtype);
    if ((uint64_t)position >= g->width) return false;
    const char *slice = at[INPUT] + position * g->dim_step;
    if (step[OUT] == (int64_t)g->size && step[INPUT] == step[OUT]) memcpy(at[OUT], slice, n * g->size);
    else copy_strided(at[OUT], step[OUT], slice, step[INPUT], n, g->size);
    return true;
}

static void gather_run(char *const at[OPERANDS], const int64_t step[OPERANDS], int64_t n, void *context) {
    Gather *g = context;
    bool fine = true;
    if (step[INDEX] == 0) {
        fine = gather_slice(g, at, step, n);
    } else if (g->index_dtype == I64 && step[INDEX] == 8) {
        fine = gather_piece(g, at[OUT], at[INPUT], step, (const int64_t *)at[INDEX], n);
    } else {
        int64_t buffer[CHUNK];
        for (int64_t done = 0; fine && done < n; done += CHUNK) {
            size_t m = chunk_at(done, n);
            const int64_t *index =
                staged(g->kernels, buffer, I64, at[INDEX] + done * step[INDEX], step[INDEX], g->index_dtype, m);
            fine = gather_piece(g, at[OUT] + done * step[OUT], at[INPUT] + done * step[INPUT], step, index, m);
        }
    }
    if (!fine) g->out_of_range = true;
}

// `along` has the steps of a run, as constants where they can be.
SPECIALISED bool few_sized(const Gather *g, char *const at[OPERANDS], const int64_t along[OPERANDS], int64_t n,
                           const int64_t down[OPERANDS], int64_t rows, size_t size) {
    const Gather own = {.width = g->width, .dim_step = g->dim_step};  // which no store can be taken to change
    char *out = at[OUT];
    const char *index = at[INDEX], *input = at[INPUT];
    const int64_t out_down = down[OUT], index_down = down[INDEX], input_down = down[INPUT];
    for (; rows > 0; rows--, out += out_down, index += index_down, input += input_down)
        if (!gather_sized(&own, out, input, along, (const int64_t *)index, n, size)) return false;
    return true;
}

SPECIALISED bool gather_few(const Gather *g, char *const at[OPERANDS], const int64_t step[OPERANDS], int64_t n,
                            const int64_t down[OPERANDS], int64_t rows, size_t size) {
    if (step[INPUT] == 0 && g->dim_step == (int64_t)size) {
        const Gather along_rows = {.width = g->width, .dim_step = size};
        return few_sized(&along_rows, at, (const int64_t[OPERANDS]){[OUT] = size}, n, down, rows, size);
    }
    return few_sized(g, at, (const int64_t[OPERANDS]){[OUT] = size, [INPUT] = step[INPUT]}, n, down, rows, size);
}

// Slices of `piece` bytes up to twice that are copied as two pieces that overlap. With no `piece`, of any length.
SPECIALISED bool slices_by(size_t piece, const Gather *g, char *const at[OPERANDS], size_t bytes,
                           const int64_t down[OPERANDS], int64_t rows) {
    for (int64_t row = 0; row < rows; row++) {
        int64_t position = *(const int64_t *)(at[INDEX] + row * down[INDEX]);
        if ((uint64_t)position >= g->width) return false;
        char *to = at[OUT] + row * down[OUT];
        const char *from = at[INPUT] + row * down[INPUT] + position * g->dim_step;
        memcpy(to, from, piece ? piece : bytes);
        memcpy(to + bytes - piece, from + bytes - piece, piece);
    }
    return true;
}

static bool gather_slices(const Gather *g, char *const at[OPERANDS], size_t bytes, const int64_t down[OPERANDS],
                          int64_t rows) {
    if (bytes < 4 || bytes > 64) return slices_by(0, g, at, bytes, down, rows);
    if (bytes >= 32) return slices_by(32, g, at, bytes, down, rows);
    if (bytes >= 16) return slices_by(16, g, at, bytes, down, rows);
    return bytes >= 8 ? slices_by(8, g, at, bytes, down, rows) : slices_by(4, g, at, bytes, down, rows);
}

// Slices, and rows with few picks, are too short to be worth a run each.
static void gather_runs(char *const at[OPERANDS], const int64_t step[OPERANDS], int64_t n, const int64_t down[OPERANDS],
                        int64_t rows, void *context) {
    Gather *g = context;
    bool fine = true, is_plain = g->index_dtype == I64 && step[OUT] == (int64_t)g->size;
    if (is_plain && step[INDEX] == 0 && step[INPUT] == step[OUT]) {
        fine = gather_slices(g, at, n * g->size, down, rows);
    } else if (is_plain && step[INDEX] == 8 && n < FEW) {
        fine = g->size == 1   ? gather_few(g, at, step, n, down, rows, 1)
               : g->size == 2 ? gather_few(g, at, step, n, down, rows, 2)
               : g->size == 4 ? gather_few(g, at, step, n, down, rows, 4)
                              : gather_few(g, at, step, n, down, rows, 8);
    } else if (is_plain && step[INDEX] == 8) {
        for (int64_t y = 0; fine && y < rows; y++)
            fine = gather_piece(g, at[OUT] + y * down[OUT], at[INPUT] + y * down[INPUT], step,
                                (const int64_t *)(at[INDEX] + y * down[INDEX]), n);
    } else {
        run_each(gather_run, at, step, n, down, rows, context);
    }
    if (!fine) g->out_of_range = true;
}

METHOD(gather) {
    EXPECT_ARGUMENTS(4);
    Tensor input, index, out;
    if (!view_cpu_tensor(args[0], &input) || !view_cpu_tensor(args[2], &index)) Py_RETURN_NONE;
    input = at_least_1d(input);
    Tensor positions = at_least_1d(index);
    int dim = indexed_dimension(&input, args[1], &positions);
    if (dim < 0 || torch_is_watching()) Py_RETURN_NONE;

    PyObject *result = output_for(args[3], index.rank, index.shape, NULL, input.dtype, &out);
    if (!result || result == Py_None) return result;
    Walk walk;
    walk_begin(&walk, positions.rank, positions.shape);
    walk_operand(&walk, OUT, &out);
    walk_operand(&walk, INDEX, &positions);
    walk_operand(&walk, INPUT, &input);
    Gather gather = {active_kernels,         index.dtype, dtype_size(input.dtype), input.shape[dim],
                     walk.steps[dim][INPUT], false};
    walk.steps[dim][INPUT] = 0;
    bool whole_slices = walk.steps[input.rank - 1][INDEX] == 0;
    walk.in_strips = dim < input.rank - 1 && !whole_slices && input.shape[dim] * gather.dim_step > CACHED_BYTES;
    walk.runs = gather_runs;
    bool is_copy = whole_slices && dim < input.rank - 1 && positions.shape[input.rank - 1] >= COPIED_ROW;
    walk_all(&walk, is_copy ? COPIED_GRAIN_BYTES / (int64_t)gather.size : GRAIN, gather_run, &gather);
    if (gather.out_of_range) Py_SETREF(result, Py_NewRef(Py_None));  // torch will name the index
    return result;
}
