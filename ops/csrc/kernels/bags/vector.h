// A bag's sums stay in registers, so a wide row takes several passes over the bag. Each pass fetches its own part of
// the rows that are to come, in this bag or the next.
#pragma once

#include "kernels/rowwise/vector.h"

enum { MOST_SUMS = 8, ROWS_AHEAD = 16, LINE_BYTES = 64 };

// A row that is read in one pass is kept out of L2, where it would push out the page tables.
SPECIALISED void fetch_line(uintptr_t address, bool one_pass) {
    if (one_pass) __builtin_prefetch((const void *)address, 0, 0);
    else __builtin_prefetch((const void *)address, 0, 3);
}

// The position is unchecked so far, which a prefetch does not mind.
SPECIALISED void fetch_part(const Lookup *lookup, size_t i, size_t first, size_t bytes) {
    uintptr_t row = (uintptr_t)lookup->packed + position_at(lookup->rows, i) * lookup->step;
    bool one_pass = bytes == lookup->columns;
    for (size_t k = 0; k < bytes; k += LINE_BYTES) fetch_line(row + first + k, one_pass);
    fetch_line(row + first + bytes - 1, one_pass);
    if (first == 0) fetch_line(row + lookup->columns + ROW_TRAILER - 1, one_pass);
}

// The `count` vectors from column `first` on.
SPECIALISED bool sum_vectors(size_t count, bool weighted, void *out, Dtype dtype, const Lookup *lookup, size_t begin,
                             size_t end, size_t first) {
    vf32 sums[MOST_SUMS];
    for (size_t k = 0; k < count; k++) sums[k] = splat(0);
    for (size_t i = begin; i < end; i++) {
        if (i + ROWS_AHEAD < lookup->fetched) fetch_part(lookup, i + ROWS_AHEAD, first, count * LANES);
        Row row;
        if (!find_row(lookup, i, weighted, &row)) return false;
        vf32 scale = splat(row.scale), bias = splat(row.bias);
#pragma GCC unroll 8
        for (size_t k = 0; k < count; k++) sums[k] = unpacked(row.codes + first + k * LANES, scale, sums[k] + bias);
    }
#pragma GCC unroll 8
    for (size_t k = 0; k < count; k++) store_as(dtype, out, first + k * LANES, sums[k], false);
    return true;
}

static bool sum_rows(void *out, Dtype dtype, const Lookup *lookup, size_t begin, size_t end) {
    size_t columns = lookup->columns;
    if (columns < LANES) return NARROWER.sum_rows(out, dtype, lookup, begin, end);
    for (size_t done = 0; done < columns;) {
        size_t count = MOST_SUMS;
        while (count * LANES > columns || (count > 1 && count / 2 * LANES >= columns - done)) count /= 2;
        size_t first = covering(done, columns, count * LANES);
#define SUM(COUNT)                                                                     \
    (lookup->weights ? sum_vectors(COUNT, true, out, dtype, lookup, begin, end, first) \
                     : sum_vectors(COUNT, false, out, dtype, lookup, begin, end, first))
        if (!(count == 8 ? SUM(8) : count == 4 ? SUM(4) : count == 2 ? SUM(2) : SUM(1))) return false;
#undef SUM
        done = first + count * LANES;
    }
    return true;
}
