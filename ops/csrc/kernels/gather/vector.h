// The bounds check is vector work. The loads are scalar: gather instructions are slower on AMD processors, and on
// Intel ones with the Downfall microcode.
#pragma once

enum { GATHER_BLOCK = 32, INDEX_AHEAD = 256 };

SPECIALISED bool in_range(const int64_t *index, size_t width) {
    // An index is in range if neither it nor `width - 1 - index` has its top bit set.
    vu64 signs = {0};
    for (size_t i = 0; i < GATHER_BLOCK; i += VECTOR_BYTES / 8) {
        vu64 positions = (vu64)load(index + i);
        signs |= positions | (width - 1 - positions);
    }
    uint64_t any = 0;
    for (size_t lane = 0; lane < VECTOR_BYTES / 8; lane++) any |= signs[lane];
    return !(any >> 63);
}

SPECIALISED bool gather_sized(char *out, const char *row, size_t width, const int64_t *index, size_t n, size_t size) {
    size_t i = 0;
    for (; i + GATHER_BLOCK <= n; i += GATHER_BLOCK) {
        if (!in_range(index + i, width)) return false;
        for (size_t k = 0; k < GATHER_BLOCK; k += 8) __builtin_prefetch(index + i + INDEX_AHEAD + k);
#pragma GCC unroll 32
        for (size_t k = 0; k < GATHER_BLOCK; k++) memcpy(out + (i + k) * size, row + index[i + k] * size, size);
    }
    return i == n || serial_kernels.gather(out + i * size, row, width, index + i, n - i, size);
}

static bool gather(void *out, const void *row, size_t width, const int64_t *index, size_t n, size_t size) {
    switch (size) {
    case 1: return gather_sized(out, row, width, index, n, 1);
    case 2: return gather_sized(out, row, width, index, n, 2);
    case 4: return gather_sized(out, row, width, index, n, 4);
    default: return gather_sized(out, row, width, index, n, 8);
    }
}
