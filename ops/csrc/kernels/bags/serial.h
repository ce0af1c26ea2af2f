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
