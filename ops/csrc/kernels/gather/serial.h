#pragma once

#include <string.h>

#include "kernels/kernels.h"

SPECIALISED bool gather_sized(char *out, const char *row, size_t width, const int64_t *index, size_t n, size_t size) {
    for (size_t i = 0; i < n; i++) {
        uint64_t position = (uint64_t)index[i];  // a negative index becomes a huge one
        if (position >= width) return false;
        memcpy(out + i * size, row + position * size, size);
    }
    return true;
}

static bool gather(void *out, const void *row, size_t width, const int64_t *index, size_t n, size_t size) {
    switch (size) {
    case 1: return gather_sized(out, row, width, index, n, 1);
    case 2: return gather_sized(out, row, width, index, n, 2);
    case 4: return gather_sized(out, row, width, index, n, 4);
    default: return gather_sized(out, row, width, index, n, 8);
    }
}
