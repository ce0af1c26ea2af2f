// Rows of a packed table, picked by position.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

// Contiguous int64 or int32.
typedef struct {
    const void *first;
    size_t count;
    bool wide;
} Positions;

typedef struct {
    const uint8_t *packed;
    size_t table_rows;
    size_t step, columns;  // the bytes from row to row, and the values in one
    Positions rows;
    const float *weights;  // one for each of `rows`, or NULL
    size_t fetched;        // how many of `rows` to prefetch: all, or none of a table that stays in the cache
    Positions offsets;     // where the bags start in `rows`; there are none if every bag has `length` rows
    size_t length;
} Lookup;

typedef struct {
    const uint8_t *codes;
    float scale, bias;  // times the weight
} Row;

// A negative position becomes a huge one.
static inline uint64_t position_at(Positions positions, size_t i) {
    return positions.wide ? ((const int64_t *)positions.first)[i] : ((const int32_t *)positions.first)[i];
}

static inline uint64_t start_of(const Lookup *lookup, size_t bag) {
    if (!lookup->offsets.count) return bag * lookup->length;
    return bag < lookup->offsets.count ? position_at(lookup->offsets, bag) : lookup->rows.count;
}

// Writes where each of `count` bags starts, and where the last ends. False if those are out of order.
static inline bool find_bags(const Lookup *lookup, size_t first, size_t count, uint64_t *restrict bounds) {
    bounds[0] = start_of(lookup, first);
    bool in_order = first > 0 || bounds[0] == 0;
    for (size_t i = 1; i <= count; i++) {
        bounds[i] = start_of(lookup, first + i);
        in_order &= bounds[i - 1] <= bounds[i];
    }
    return in_order && bounds[count] <= lookup->rows.count;
}

// False if the `i`th position is not in the table.
static inline bool find_row(const Lookup *lookup, size_t i, bool weighted, Row *row) {
    uint64_t position = position_at(lookup->rows, i);
    if (position >= lookup->table_rows) return false;
    row->codes = lookup->packed + position * lookup->step;
    memcpy(&row->scale, row->codes + lookup->columns, 4);
    memcpy(&row->bias, row->codes + lookup->columns + 4, 4);
    if (weighted) row->scale *= lookup->weights[i], row->bias *= lookup->weights[i];
    return true;
}
