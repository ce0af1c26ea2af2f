#include "binding/convert.h"
#include "binding/layout.h"
#include "binding/module.h"
#include "binding/tiles.h"
#include "binding/walk.h"

enum { GRAIN = 32768, TILE_BYTES = 16 << 10, SHORT_ROW = 128 };
enum { UNTHREADED_BYTES = 512 << 10 };  // of plain operands, which are read before another thread has woken

typedef struct {
    const Kernels *kernels;
    Relation relation;
    Dtype common, left, right;
} Comparison;

static void compare_run(char *const at[OPERANDS], const int64_t step[OPERANDS], int64_t n, void *context) {
    const Comparison *c = context;
    Compare *kernel = c->kernels->compare[c->common];
    int64_t size = (int64_t)dtype_size(c->common);
    if (c->left == c->common && c->right == c->common && step[0] == 1 && step[1] == size && step[2] == size) {
        kernel(c->relation, at[1], at[2], (uint8_t *)at[0], n);
        return;
    }
    _Alignas(64) char left_buffer[CHUNK * 8], right_buffer[CHUNK * 8];
    uint8_t results[CHUNK * 8];
    const void *left = NULL, *right = NULL;
    int64_t most = c->left == c->right && c->left == c->common ? CHUNK * 8 / size : CHUNK;
    for (int64_t done = 0; done < n; done += most) {
        size_t m = n - done < most ? n - done : most;
        // A broadcast operand is staged once.
        if (!left || step[1])
            left = staged(c->kernels, left_buffer, c->common, at[1] + done * step[1], step[1], c->left, m);
        if (!right || step[2])
            right = staged(c->kernels, right_buffer, c->common, at[2] + done * step[2], step[2], c->right, m);
        kernel(c->relation, left, right, step[0] == 1 ? (uint8_t *)at[0] + done : results, m);
        if (step[0] != 1) copy_strided(at[0] + done * step[0], step[0], results, 1, m, 1);
    }
}

// Short rows are joined into one, and a transposed operand is turned, a tile at a time.
static void compare_runs(char *const at[OPERANDS], const int64_t step[OPERANDS], int64_t n,
                         const int64_t down[OPERANDS], int64_t rows, void *context) {
    const Comparison *c = context;
    const int64_t sizes[OPERANDS] = {1, dtype_size(c->left), dtype_size(c->right)};
    const int64_t fitting = TILE_BYTES / (sizes[1] > sizes[2] ? sizes[1] : sizes[2]) / n;
    const int64_t most = fitting ? fitting : rows;
    const bool joins = n < SHORT_ROW;
    _Alignas(64) char buffers[OPERANDS][TILE_BYTES];
    for (int64_t done = 0; done < rows; done += most) {
        int64_t m = rows - done < most ? rows - done : most, steps[OPERANDS], downs[OPERANDS];
        char *firsts[OPERANDS];
        Tile given[OPERANDS], used[OPERANDS];
        for (int k = 0; k < OPERANDS; k++) {
            used[k] = given[k] = (Tile){at[k] + done * down[k], step[k], down[k]};
            bool is_turned = k > 0 && fitting > 1 && down[k] == sizes[k] && step[k] > sizes[k];
            if (joins ? down[k] != n * step[k] : is_turned) {
                used[k] = (Tile){buffers[k], sizes[k], n * sizes[k]};
                if (k > 0 && (down[k] || !done)) copy_tile(used[k], given[k], n, m, sizes[k]);
            }
            firsts[k] = used[k].first, steps[k] = used[k].step, downs[k] = used[k].down;
        }
        if (joins) compare_run(firsts, steps, m * n, context);
        else run_each(compare_run, firsts, steps, n, downs, m, context);
        if (used[0].first == buffers[0]) copy_tile(given[0], used[0], n, m, 1);
    }
}

METHOD(compare) {
    EXPECT_ARGUMENTS(5);
    long relation = PyLong_AsLong(args[0]);
    if (relation < 0 || relation >= RELATION_COUNT) return PyErr_Format(PyExc_ValueError, "unknown relation");
    Tensor a, b, out;
    uint64_t scalar;
    if (!view_cpu_tensor(args[2], &a) || torch_is_watching()) Py_RETURN_NONE;
    Dtype common = a.dtype;
    if (view_cpu_tensor(args[3], &b)) {
        if (a.dtype != b.dtype && !promoted_dtype(args[2], args[3], &common)) Py_RETURN_NONE;
    } else {
        bool keeps_dtype = is_float(a.dtype) || (a.dtype != BOOL && PyLong_Check(args[3]));
        if (relation == XOR || (!keeps_dtype && !promoted_dtype(args[2], args[3], &common))) Py_RETURN_NONE;
        if (!scalar_pattern(args[3], common, &scalar)) Py_RETURN_NONE;
        b = (Tensor){.data = (char *)&scalar, .dtype = common};
    }

    Layout layout;
    if (!elementwise_layout(&a, &b, common, &layout)) Py_RETURN_NONE;
    PyObject *result = output_for(args[4], layout.rank, layout.shape, layout.strides, BOOL, &out);
    if (!result || result == Py_None) return result;

    const Tensor *left = args[1] == Py_True ? &b : &a, *right = args[1] == Py_True ? &a : &b;
    Walk walk;
    walk_begin(&walk, layout.rank, layout.shape);
    walk_operand(&walk, 0, &out);
    walk_operand(&walk, 1, left);
    walk_operand(&walk, 2, right);
    walk.runs = compare_runs;
    Comparison comparison = {active_kernels, (Relation)relation, common, left->dtype, right->dtype};
    bool alike = b.rank == 0 || (a.rank == b.rank && memcmp(a.strides, b.strides, a.rank * sizeof *a.strides) == 0);
    int64_t elements = element_count(&out), bytes = elements * (int64_t)dtype_size(common);
    walk_all(&walk, alike && bytes <= UNTHREADED_BYTES ? elements : GRAIN, compare_run, &comparison);
    return result;
}
