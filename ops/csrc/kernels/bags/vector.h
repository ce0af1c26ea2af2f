// A bag's sums stay in registers, so a wide row takes several passes over the bag. Each pass fetches its own part of
// the rows that are to come, in this bag or the next.
#pragma once

#include "kernels/rowwise/vector.h"

#define UP_TO_12(DO) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(7) DO(8) DO(9) DO(10) DO(11) DO(12)
#if VECTOR_BYTES == 64  // which comes with 32 registers
#define EACH_COUNT(DO) UP_TO_12(DO) DO(13) DO(14) DO(15) DO(16) DO(17) DO(18) DO(19) DO(20) DO(21) DO(22) DO(23) DO(24)
#else
#define EACH_COUNT UP_TO_12
#endif
#define PLUS_ONE(COUNT) +1

enum { MOST_SUMS = EACH_COUNT(PLUS_ONE), ROWS_AHEAD = 16, LINE_BYTES = 64, BAGS_TOGETHER = 16 };

// The position is unchecked so far, which a prefetch does not mind.
SPECIALISED void fetch_part(const Lookup *lookup, size_t i, size_t count) {
    uintptr_t row = (uintptr_t)lookup->packed + position_at(lookup->rows, i) * lookup->step;
    for (size_t k = 0; k < count * LANES; k += LINE_BYTES) __builtin_prefetch((const void *)(row + k));
    __builtin_prefetch((const void *)(row + lookup->columns + ROW_TRAILER - 1));
}

// One pass over some bags: the `span` columns from `first` on. The bags' rows start at `bounds`.
typedef struct {
    const uint64_t *bounds;
    size_t bags, first, span;
    float *sums;  // `span` for each bag
} Pass;

// The last of the `count` vectors may overlap its neighbour.
SPECIALISED bool sum_vectors(size_t count, bool weighted, bool wide, Lookup lookup, Pass pass) {
    lookup.rows.wide = wide;
    lookup.packed += pass.first, lookup.columns -= pass.first;
#define PLACE(k) ((k) + 1 < count ? (k)*LANES : pass.span - LANES)
    size_t i = pass.bounds[0];
    for (const uint64_t *end = pass.bounds + 1; end <= pass.bounds + pass.bags; end++, pass.sums += pass.span) {
        vf32 sums[MOST_SUMS];
#pragma GCC unroll 24
        for (size_t k = 0; k < count; k++) sums[k] = splat(0);
        for (; i < *end; i++) {
            if (i + ROWS_AHEAD < lookup.fetched) fetch_part(&lookup, i + ROWS_AHEAD, count);
            Row row;
            if (__builtin_expect(!find_row(&lookup, i, weighted, &row), 0)) return false;
            vf32 scale = splat(row.scale), bias = splat(row.bias);
#pragma GCC unroll 24
            for (size_t k = 0; k < count; k++) sums[k] = unpacked(row.codes + PLACE(k), scale, sums[k] + bias);
        }
#pragma GCC unroll 24
        for (size_t k = 0; k < count; k++) store(pass.sums + PLACE(k), (vu8)sums[k]);
    }
#undef PLACE
    return true;
}

// A function for each count leaves the compiler registers enough.
#define SUM_OF(COUNT)                                                                            \
    static bool sum_##COUNT(const Lookup *lookup, const Pass *pass) {                            \
        if (lookup->weights) return sum_vectors(COUNT, true, lookup->rows.wide, *lookup, *pass); \
        return lookup->rows.wide ? sum_vectors(COUNT, false, true, *lookup, *pass)               \
                                 : sum_vectors(COUNT, false, false, *lookup, *pass);             \
    }
#define SUM_NAME(COUNT) sum_##COUNT,
EACH_COUNT(SUM_OF)
static bool (*const SUMS[MOST_SUMS])(const Lookup *, const Pass *) = {EACH_COUNT(SUM_NAME)};

static bool sum_bags(void *out, Dtype dtype, const Lookup *lookup, size_t first, size_t last) {
    size_t columns = lookup->columns;
    if (columns < LANES) return NARROWER.sum_bags(out, dtype, lookup, first, last);
    size_t vectors = (columns + LANES - 1) / LANES, passes = (vectors + MOST_SUMS - 1) / MOST_SUMS;
    size_t count = (vectors + passes - 1) / passes, span = passes > 1 ? count * LANES : columns;
    size_t together = passes > 1 ? 1 : BAGS_TOGETHER;  // a later pass wants the rows still in the cache
    uint64_t bounds[BAGS_TOGETHER + 1];
    float singles[BAGS_TOGETHER * MOST_SUMS * LANES];
    for (size_t bag = first; bag < last; bag += together) {
        size_t bags = last - bag < together ? last - bag : together;
        if (!find_bags(lookup, bag, bags, bounds)) return false;
        for (size_t done = 0; done < columns; done += span) {
            size_t column = covering(done, columns, span), at = bag * columns + column;
            Pass pass = {bounds, bags, column, span, dtype == F32 ? (float *)out + at : singles};
            if (!SUMS[count - 1](lookup, &pass)) return false;
            if (dtype != F32) narrow((uint16_t *)out + at, singles, bags * span, dtype);
        }
    }
    return true;
}
