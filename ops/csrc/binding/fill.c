#include "binding/convert.h"
#include "binding/module.h"
#include "binding/walk.h"

// Beyond this the tensor would push everything else out of the last-level cache, and not stay there itself.
enum { UNCACHED_BYTES = 64 << 20, GRAIN_BYTES = 512 << 10 };

typedef struct {
    const Kernels *kernels;
    uint64_t pattern;
    size_t size;
    bool uncached;
} Fill;

static void fill_run(char *const at[OPERANDS], const int64_t step[OPERANDS], int64_t n, void *context) {
    const Fill *fill = context;
    size_t bytes = n * fill->size;
    if (step[0] == (int64_t)fill->size)
        fill->kernels->fill(at[0], fill->pattern, bytes, fill->uncached && bytes >= 4096);
    else copy_strided(at[0], step[0], &fill->pattern, 0, n, fill->size);
}

METHOD(fill) {
    EXPECT_ARGUMENTS(2);
    Tensor tensor;
    Fill fill = {.kernels = active_kernels};
    if (!view_cpu_tensor(args[0], &tensor) || !scalar_pattern(args[1], tensor.dtype, &fill.pattern) ||
        torch_is_watching())
        Py_RETURN_NONE;
    Walk walk;
    walk_begin(&walk, tensor.rank, tensor.shape);
    walk_operand(&walk, 0, &tensor);
    for (int d = 0; d < walk.rank; d++)
        if (walk.steps[d][0] == 0 && walk.shape[d] > 1) walk.shape[d] = 1;  // an expanded dimension
    fill.size = dtype_size(tensor.dtype);
    fill.uncached = element_count(&tensor) >= UNCACHED_BYTES / (int64_t)fill.size;
    walk_all(&walk, GRAIN_BYTES / fill.size, fill_run, &fill);
    return Py_NewRef(args[0]);
}
