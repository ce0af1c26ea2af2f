// A thread has whole lines along the scattered dimension, or whole rows of the output. So no two threads add to one
// element, and the order of the additions is the index's.
#include <stdatomic.h>

#include "binding/convert.h"
#include "binding/indexing.h"
#include "binding/module.h"
#include "binding/walk.h"
#include "kernels/half.h"

enum { GRAIN = 16384, ROWS_GRAIN = 65536, CACHED_SUMS = 256 << 10, FEWEST_LINES = 16, UNTHREADED_BYTES = 128 << 10 };
enum { JOINED = 2048, SPARSE = 256 };  // elements that are converted together; of a line, for each that is picked
enum { SHARED_LINES = 32 };            // fewer interleaved ones would have two threads write to each cache line
enum { NARROW = 128 };                 // such a line is converted whole even for one pick
enum { UNSTAGED = 16384 };             // lines of whole slices that need no buffer
enum { FEW_LINES = 256 };              // of whole slices: too few for many threads to share
enum { OUT, INDEX, SOURCE };

typedef struct {
    const Kernels *kernels;
    Dtype dtype, index_dtype;
    int64_t width, length;    // of a line of the output, and of the index
    int64_t along[OPERANDS];  // the steps within a line, in bytes
    bool clear;
    atomic_bool out_of_range, out_of_memory;
} Scatter;

// Neighbouring lines that are worked on together: several where they lie interleaved, and else one.
typedef struct {
    char *at[OPERANDS];
    const int64_t *across;  // the steps from line to line, in bytes
    int64_t lines;
} Panel;

// Where a panel's float32 sums are. The steps count floats.
typedef struct {
    float *first;
    int64_t along, across;
} Sums;

// Calls `visit` on pieces of the panel's output. `done` counts the elements before a piece, position by position.
typedef void Visit(const Scatter *s, char *out, int64_t step, size_t n, float *buffer, int64_t done);

static void visit_output(const Scatter *s, const Panel *panel, Visit *visit, float *buffer) {
    int64_t step = panel->lines == 1 ? s->along[OUT] : panel->across[OUT], count = s->width * panel->lines;
    if (s->along[OUT] == panel->lines * step) {
        for (int64_t done = 0; done < count; done += CHUNK)
            visit(s, panel->at[OUT] + done * step, step, chunk_at(done, count), buffer, done);
        return;
    }
    for (int64_t position = 0; position < s->width; position++)
        visit(s, panel->at[OUT] + position * s->along[OUT], step, panel->lines, buffer, position * panel->lines);
}

static void visit_picked(const Scatter *s, const Panel *panel, Visit *visit, float *buffer, const int64_t *places) {
    for (int64_t i = 0; i < s->length; i++) {
        char *out = panel->at[OUT] + index_at(panel->at[INDEX] + i * s->along[INDEX], s->index_dtype) * s->along[OUT];
        if (places[i] == i) visit(s, out, panel->across[OUT], panel->lines, buffer, i * panel->lines);
    }
}

static void clear(const Scatter *s, char *out, int64_t step, size_t n, float *buffer, int64_t done) {
    size_t size = dtype_size(s->dtype);
    if (step == (int64_t)size) memset(out, 0, n * size);
    else copy_strided(out, step, &(float){0}, 0, n, size);
}

static void widen(const Scatter *s, char *out, int64_t step, size_t n, float *buffer, int64_t done) {
    staged(s->kernels, buffer + done, F32, out, step, s->dtype, n);
}

static void narrow(const Scatter *s, char *out, int64_t step, size_t n, float *buffer, int64_t done) {
    uint16_t narrowed[CHUNK];
    s->kernels->narrow(step == 2 ? (uint16_t *)out : narrowed, buffer + done, n, s->dtype);
    if (step != 2) copy_strided(out, step, narrowed, 2, n, 2);
}

SPECIALISED bool add_each(Sums sums, uint64_t width, const int64_t *positions, const float *values, int64_t n) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < n; i++) {
        if ((uint64_t)positions[i] >= width) return false;
        sums.first[positions[i] * sums.along + i * sums.across] += values[i];
    }
    return true;
}

static bool add_line(const Scatter *s, const Panel *panel, Sums sums) {
    _Alignas(64) float value_buffer[CHUNK];
    _Alignas(64) int64_t position_buffer[CHUNK];
    for (int64_t done = 0; done < s->length; done += CHUNK) {
        const char *index = panel->at[INDEX] + done * s->along[INDEX];
        const char *source = panel->at[SOURCE] + done * s->along[SOURCE];
        size_t n = chunk_at(done, s->length);
        const float *values = staged(s->kernels, value_buffer, F32, source, s->along[SOURCE], s->dtype, n);
        const int64_t *positions = staged(s->kernels, position_buffer, I64, index, s->along[INDEX], s->index_dtype, n);
        if (!(sums.along == 1 ? add_each((Sums){sums.first, 1, 0}, s->width, positions, values, n)
                              : add_each((Sums){sums.first, sums.along, 0}, s->width, positions, values, n)))
            return false;
    }
    return true;
}

// A row has one value for each line. Rows that follow each other with no gap are staged together.
static bool add_rows(const Scatter *s, const Panel *panel, Sums sums) {
    _Alignas(64) float value_buffer[CHUNK];
    _Alignas(64) int64_t position_buffer[CHUNK];
    const int64_t lines = panel->lines, *across = panel->across, *along = s->along;
    const bool is_slice = across[INDEX] == 0 && sums.across == 1,
               is_plain = s->index_dtype == I64 && across[INDEX] == 8;
    const int64_t most = along[SOURCE] == lines * across[SOURCE] && lines < CHUNK ? CHUNK / lines : 1;
    for (int64_t done = 0; done < s->length; done += most) {
        int64_t rows = s->length - done < most ? s->length - done : most;
        const char *index = panel->at[INDEX] + done * along[INDEX], *source = panel->at[SOURCE] + done * along[SOURCE];
        const float *values = staged(s->kernels, value_buffer, F32, source, across[SOURCE], s->dtype, rows * lines);
        for (; rows > 0; rows--, index += along[INDEX], values += lines) {
            if (is_slice) {
                int64_t position = index_at(index, s->index_dtype);
                if ((uint64_t)position >= (uint64_t)s->width) return false;
                s->kernels->add(sums.first + position * sums.along, values, lines);
                continue;
            }
            const int64_t *positions =
                is_plain ? (const void *)index
                         : staged(s->kernels, position_buffer, I64, index, across[INDEX], s->index_dtype, lines);
            if (!add_each(sums, s->width, positions, values, lines)) return false;
        }
    }
    return true;
}

static bool add_panel(const Scatter *s, const Panel *panel, Sums sums) {
    return panel->lines == 1 ? add_line(s, panel, sums) : add_rows(s, panel, sums);
}

// With one 16-bit value a line, only the element that it goes to need be widened.
static bool add_one_each(const Scatter *s, const Panel *panel) {
    for (int64_t line = 0; line < panel->lines; line++) {
        int64_t position = index_at(panel->at[INDEX] + line * panel->across[INDEX], s->index_dtype);
        if ((uint64_t)position >= (uint64_t)s->width) return false;
        uint16_t *out = (uint16_t *)(panel->at[OUT] + line * panel->across[OUT] + position * s->along[OUT]);
        uint16_t value = *(const uint16_t *)(panel->at[SOURCE] + line * panel->across[SOURCE]);
        *out = narrowed(widened(*out, s->dtype) + widened(value, s->dtype), s->dtype);
    }
    return true;
}

// `buffer` is NULL if the output itself holds the sums.
static bool scatter_panel(const Scatter *s, const Panel *panel, float *buffer) {
    if (!buffer) {
        if (s->clear) visit_output(s, panel, clear, NULL);
        if (s->dtype != F32) return add_one_each(s, panel);
        return add_panel(s, panel, (Sums){(float *)panel->at[OUT], s->along[OUT] / 4, panel->across[OUT] / 4});
    }
    if (s->clear) memset(buffer, 0, s->width * panel->lines * sizeof *buffer);
    else visit_output(s, panel, widen, buffer);
    if (!add_panel(s, panel, (Sums){buffer, panel->lines, 1})) return false;
    visit_output(s, panel, narrow, buffer);
    return true;
}

// For lines that share an index with fewer picks than positions. Only the picked positions are converted, and the sums
// of each lie at the place of its last pick. `places` has room for the picks and the positions.
static bool scatter_sparsely(const Scatter *s, const Panel *panel, float *buffer, int64_t *places) {
    int64_t *last_picks = places + s->length;
    for (int64_t i = 0; i < s->length; i++) {
        places[i] = index_at(panel->at[INDEX] + i * s->along[INDEX], s->index_dtype);
        if ((uint64_t)places[i] >= (uint64_t)s->width) return false;
        last_picks[places[i]] = i;
    }
    for (int64_t i = 0; i < s->length; i++) places[i] = last_picks[places[i]];
    if (s->clear) visit_output(s, panel, clear, NULL);
    visit_picked(s, panel, widen, buffer, places);
    Scatter by_place = {s->kernels, s->dtype, I64, s->length, s->length, {[INDEX] = 8, [SOURCE] = s->along[SOURCE]}};
    Panel placed = *panel;
    placed.at[INDEX] = (char *)places;
    add_panel(&by_place, &placed, (Sums){buffer, panel->lines, 1});
    visit_picked(s, panel, narrow, buffer, places);
    return true;
}

// Short lines that follow each other with no gap are converted together. The index is int64.
static bool scatter_joined(const Scatter *s, char *const at[OPERANDS], int64_t count) {
    const int64_t width = s->width, length = s->length, size = dtype_size(s->dtype);
    const int64_t most = JOINED / (width > length ? width : length);
    _Alignas(64) float sum_buffer[JOINED], value_buffer[JOINED];
    for (int64_t done = 0; done < count; done += most) {
        int64_t lines = count - done < most ? count - done : most;
        void *out = at[OUT] + done * width * size, *source = at[SOURCE] + done * length * size;
        float *sums = s->dtype == F32 ? out : sum_buffer, *values = s->dtype == F32 ? source : value_buffer;
        if (s->clear) memset(sums, 0, lines * width * sizeof *sums);
        else if (s->dtype != F32) s->kernels->widen(sums, out, lines * width, s->dtype);
        if (s->dtype != F32) s->kernels->widen(values, source, lines * length, s->dtype);
        const int64_t *positions = (const int64_t *)at[INDEX] + done * length;
        for (int64_t line = 0; line < lines; line++, positions += length, values += length)
            if (!add_each((Sums){sums + line * width, 1, 0}, width, positions, values, length)) return false;
        if (s->dtype != F32) s->kernels->narrow(out, sums, lines * width, s->dtype);
    }
    return true;
}

static bool can_join(const Scatter *s, const int64_t step[OPERANDS]) {
    const int64_t sizes[OPERANDS] = {[OUT] = dtype_size(s->dtype), [INDEX] = 8, [SOURCE] = dtype_size(s->dtype)};
    for (int k = 0; k < OPERANDS; k++) {
        int64_t count = k == OUT ? s->width : s->length;
        if (count > JOINED / 2 || (count > 1 && s->along[k] != sizes[k]) || step[k] != count * sizes[k]) return false;
    }
    return s->index_dtype == I64 && (s->length > 1 || s->clear || s->width <= NARROW);
}

static int64_t clamped(int64_t value, int64_t least, int64_t most) {
    return value < least ? least : value > most ? most : value;
}

static void scatter_run(char *const at[OPERANDS], const int64_t step[OPERANDS], int64_t n, void *context) {
    Scatter *s = context;
    if (can_join(s, step)) {
        if (!scatter_joined(s, at, n)) s->out_of_range = true;
        return;
    }
    int64_t lines = 1;
    if (step[OUT] < s->along[OUT])  // random additions want their sums in the cache, and whole slices long runs
        lines = step[INDEX] ? clamped(CACHED_SUMS / s->width, FEWEST_LINES, CHUNK) & -FEWEST_LINES : CHUNK;
    if (lines == CHUNK && !step[INDEX] && s->dtype == F32 && step[OUT] == 4 && step[SOURCE] == 4) lines = UNSTAGED;
    lines = clamped(lines, 1, n);
    bool buffered = s->dtype != F32 && s->length > 1;
    bool sparse = buffered && (lines == 1 ? s->length * SPARSE < s->width : !step[INDEX] && s->length < s->width);
    float *buffer = buffered ? malloc((sparse ? s->length : s->width) * lines * sizeof *buffer) : NULL;
    int64_t *places = sparse ? malloc((s->length + s->width) * sizeof *places) : NULL;
    if ((buffered && !buffer) || (sparse && !places)) s->out_of_memory = true;
    for (int64_t done = 0; done < n && !s->out_of_range && !s->out_of_memory; done += lines) {
        Panel panel = {.across = step, .lines = clamped(lines, 1, n - done)};
        for (int k = 0; k < OPERANDS; k++) panel.at[k] = at[k] + done * step[k];
        if (!(sparse ? scatter_sparsely(s, &panel, buffer, places) : scatter_panel(s, &panel, buffer)))
            s->out_of_range = true;
    }
    free(buffer), free(places);
}

typedef struct {
    Scatter *scatter;
    Panel panel;
} Slices;

// Adds the picked rows of a source that lie in the panel's `width` rows from `first` on. With 16 bits, the sums of a
// row lie in `buffer`, at the place that it gets with its first pick. `places` count from 1.
static bool add_own_rows(const Scatter *s, const Panel *panel, int64_t first, int64_t width, float *buffer,
                         int64_t *places) {
    _Alignas(64) float value_buffer[FEW_LINES];
    _Alignas(64) int64_t position_buffer[CHUNK], own[CHUNK];
    const int64_t lines = panel->lines, *along = s->along;
    for (int64_t done = 0, placed = 0; done < s->length; done += CHUNK) {
        const char *index = panel->at[INDEX] + done * along[INDEX], *source = panel->at[SOURCE] + done * along[SOURCE];
        size_t n = chunk_at(done, s->length), count = 0;
        const int64_t *positions = staged(s->kernels, position_buffer, I64, index, along[INDEX], s->index_dtype, n);
        for (size_t i = 0; i < n; i++) {
            if ((uint64_t)positions[i] >= (uint64_t)s->width) return false;
            own[count] = i, count += (uint64_t)(positions[i] - first) < (uint64_t)width;
        }
        for (size_t k = 0; k < count; k++) {
            __builtin_prefetch(panel->at[OUT] + positions[own[k]] * along[OUT], 1);
            __builtin_prefetch(source + own[k] * along[SOURCE]);
        }
        for (size_t k = 0; k < count; k++) {
            char *out = panel->at[OUT] + positions[own[k]] * along[OUT];
            float *sums = (float *)out;
            if (buffer) {
                int64_t *place = &places[positions[own[k]] - first];
                if (!*place)
                    s->kernels->widen(buffer + placed * lines, (void *)out, lines, s->dtype), *place = ++placed;
                sums = buffer + (*place - 1) * lines;
            }
            const char *row = source + own[k] * along[SOURCE];
            s->kernels->add(sums, staged(s->kernels, value_buffer, F32, row, panel->across[SOURCE], s->dtype, lines),
                            lines);
        }
    }
    return true;
}

// One thread's rows of the output, for which it looks through all the picks.
static void scatter_to_rows(int64_t begin, int64_t end, void *context) {
    const Slices *slices = context;
    Scatter *s = slices->scatter;
    const Panel *panel = &slices->panel;
    const int64_t width = end - begin, lines = panel->lines;
    if (width == s->width) {
        scatter_run(panel->at, panel->across, lines, s);
        return;
    }
    char *out = panel->at[OUT] + begin * s->along[OUT];
    if (s->clear) memset(out, 0, width * s->along[OUT]);
    bool buffered = s->dtype != F32;
    float *buffer = buffered ? malloc((width < s->length ? width : s->length) * lines * sizeof *buffer) : NULL;
    int64_t *places = buffered ? calloc(width, sizeof *places) : NULL;
    if (buffered && !(buffer && places)) s->out_of_memory = true;
    else if (!add_own_rows(s, panel, begin, width, buffer, places)) s->out_of_range = true;
    else
        for (int64_t row = 0; buffered && row < width; row++, out += s->along[OUT])
            if (places[row]) s->kernels->narrow((void *)out, buffer + (places[row] - 1) * lines, lines, s->dtype);
    free(buffer), free(places);
}

// Whether whole rows go to a contiguous matrix that is too narrow for threads to share by column.
static bool is_shared_by_row(const Walk *walk, const Tensor *out, const Scatter *s) {
    int64_t lines = walk->shape[1];
    bool has_whole_rows = walk->steps[1][INDEX] == 0 && lines == out->shape[1] && lines > 1;
    bool is_contiguous = out->strides[0] == lines && out->strides[1] == 1;
    bool is_worth_threads = s->length * lines > ROWS_GRAIN && s->length * SPARSE > s->width;
    bool is_worth_sorting = lines >= FEWEST_LINES || s->width * lines > CACHED_SUMS;  // or a row costs less than that
    return has_whole_rows && is_contiguous && lines <= FEW_LINES && is_worth_threads && is_worth_sorting;
}

// `out` is contiguous, and has the shape and dtype of `from`.
static bool copy_into(PyObject *out, const Tensor *view, PyObject *from) {
    Tensor source;
    size_t bytes = element_count(view) * dtype_size(view->dtype);
    if (bytes <= UNTHREADED_BYTES && view_cpu_tensor(from, &source) && source.dtype == view->dtype &&
        same_shape(&source, view->rank, view->shape) &&
        memcmp(source.strides, view->strides, view->rank * sizeof *view->strides) == 0) {
        memcpy(view->data, source.data, bytes);
        return true;
    }
    PyObject *copied = PyObject_CallMethod(out, "copy_", "(O)", from);
    Py_XDECREF(copied);
    return copied;
}

METHOD(scatter_add) {
    EXPECT_ARGUMENTS(5);
    Tensor out, index, source;
    if (!view_cpu_tensor(args[0], &out) || !view_cpu_tensor(args[2], &index) || !view_cpu_tensor(args[3], &source))
        Py_RETURN_NONE;
    out = at_least_1d(out), index = at_least_1d(index), source = at_least_1d(source);
    int dim = indexed_dimension(&out, args[1], &index);
    if (dim < 0 || !is_float(out.dtype) || out.dtype == F64 || source.dtype != out.dtype || source.rank != out.rank ||
        element_count(&index) == 0 || out.shape[dim] == 0 || torch_is_watching())
        Py_RETURN_NONE;
    bool covers_out = true;
    for (int d = 0; d < out.rank; d++) {
        if (index.shape[d] > source.shape[d]) Py_RETURN_NONE;
        covers_out &= d == dim || index.shape[d] == out.shape[d];
    }
    Scatter scatter = {active_kernels, out.dtype, index.dtype, out.shape[dim], index.shape[dim]};
    if (args[4] != args[0]) prefer_huge_pages(&out);
    if (args[4] == Py_None) {
        if (covers_out) scatter.clear = true;
        else memset(out.data, 0, element_count(&out) * dtype_size(out.dtype));
    } else if (args[4] != args[0] && !copy_into(args[0], &out, args[4])) {
        return NULL;
    }

    Walk walk;
    walk_begin(&walk, index.rank, index.shape);
    walk_operand(&walk, OUT, &out);
    walk_operand(&walk, INDEX, &index);
    walk_operand(&walk, SOURCE, &source);
    memcpy(scatter.along, walk.steps[dim], sizeof scatter.along);
    walk.shape[dim] = 1;
    int64_t grain = GRAIN / (scatter.length + scatter.width / 8) + 1;
    if (out.strides[dim] > 1) walk.least_share = SHARED_LINES;
    if (out.rank == 2 && dim == 0 && is_shared_by_row(&walk, &out, &scatter)) {
        Slices slices = {&scatter, {{out.data, index.data, source.data}, walk.steps[1], walk.shape[1]}};
        parallel_for(scatter.width, 0, 1, scatter_to_rows, &slices);
    } else {
        walk_all(&walk, grain > walk.least_share ? grain : walk.least_share, scatter_run, &scatter);
    }
    if (scatter.out_of_memory) return PyErr_NoMemory();
    return Py_NewRef(scatter.out_of_range ? Py_None : args[0]);  // torch will name the index
}
