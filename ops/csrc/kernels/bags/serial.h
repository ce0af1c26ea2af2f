#pragma once

#include <math.h>

#include "kernels/half.h"

static bool sum_rows(void *out, Dtype dtype, const Lookup *lookup, size_t begin, size_t end) {
    enum { BLOCK = 64 };
    for (size_t first = 0; first < lookup->columns; first += BLOCK) {
        size_t n = lookup->columns - first < BLOCK ? lookup->columns - first : BLOCK;
        float sums[BLOCK] = {0};
        for (size_t i = begin; i < end; i++) {
            Row row;
            if (!find_row(lookup, i, lookup->weights, &row)) return false;
            for (size_t k = 0; k < n; k++) sums[k] = fmaf(row.codes[first + k], row.scale, sums[k] + row.bias);
        }
        for (size_t k = 0; k < n; k++) {
            if (dtype == F32) ((float *)out)[first + k] = sums[k];
            else ((uint16_t *)out)[first + k] = narrowed(sums[k], dtype);
        }
    }
    return true;
}

static bool sum_bags(void *out, Dtype dtype, const Lookup *lookup, size_t first, size_t last) {
    for (size_t bag = first; bag < last; bag++) {
        uint64_t bounds[2];
        void *row = (char *)out + bag * lookup->columns * dtype_size(dtype);
        if (!find_bags(lookup, bag, 1, bounds) || !sum_rows(row, dtype, lookup, bounds[0], bounds[1])) return false;
    }
    return true;
}
