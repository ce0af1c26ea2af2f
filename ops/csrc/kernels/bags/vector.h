// A bag's sums stay in registers, so a wide row takes several passes over the bag. Each pass fetches its own part of
// the rows that are to come, in this bag or the next.
#pragma once

#include "kernels/rowwise/vector.h"

enum { MOST_SUMS = 8, ROWS_AHEAD = 24, LINE_BYTES = 64 };

SPECIALISED void fetch_part(const Lookup *lookup, size_t i, size_t first, size_t bytes) {
    // The position is unchecked so far, which a prefetch does not mind.
    uintptr_t row = (uintptr_t)lookup->packed + position_at(lookup->rows, i) * lookup->step;
    for (size_t k = 0; k < bytes; k += LINE_BYTES) __builtin_prefetch((const void *)(row + first + k), 0, 2);
    __builtin_prefetch((const void *)(row + first + bytes - 1), 0, 2);
    if (first == 0) __builtin_prefetch((const void *)(row + lookup->columns + ROW_TRAILER - 1), 0, 2);
}

// The `count` vectors from column `first` on. Those that would pass the row's end lie over its last columns.
SPECIALISED void sum_vectors(size_t count, void *out, Dtype dtype, const Lookup *lookup, size_t begin, size_t end,
                             size_t first) {
    vf32 sums[MOST_SUMS];
    size_t at[MOST_SUMS];
    for (size_t k = 0; k < count; k++) sums[k] = splat(0), at[k] = covering(first + k * LANES, lookup->columns, LANES);
    for (size_t i = begin; i < end; i++) {
        if (i + ROWS_AHEAD < lookup->rows.count)
            fetch_part(lookup, i + ROWS_AHEAD, first, at[count - 1] + LANES - first);
        Row row = row_at(lookup, i);
        vf32 scale = splat(row.scale), bias = splat(row.bias);
#pragma GCC unroll 8
        for (size_t k = 0; k < count; k++) sums[k] = unpacked(row.codes + at[k], scale, sums[k] + bias);
    }
    for (size_t k = 0; k < count; k++) store_as(dtype, out, at[k], sums[k], false);
}

static void sum_rows(void *out, Dtype dtype, const Lookup *lookup, size_t begin, size_t end) {
    if (lookup->columns < LANES) {
        NARROWER.sum_rows(out, dtype, lookup, begin, end);
        return;
    }
    for (size_t first = 0; first < lookup->columns; first += MOST_SUMS * LANES) {
        size_t left = lookup->columns - first;
        if (left > 4 * LANES) sum_vectors(8, out, dtype, lookup, begin, end, first);
        else if (left > 2 * LANES) sum_vectors(4, out, dtype, lookup, begin, end, first);
        else sum_vectors(2, out, dtype, lookup, begin, end, first);
    }
}
