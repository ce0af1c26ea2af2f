#include "binding/tiles.h"

#include "binding/convert.h"

// Every processor has vectors of this size, so this file needs no instruction set of its own.
enum { SIDE_BYTES = 16 };
typedef uint8_t Side __attribute__((vector_size(SIDE_BYTES)));

// The elements of one half of `a` and of `b`, in turns.
SPECIALISED Side interleaved(Side a, Side b, int half, int size) {
#define AT(i) (half * SIDE_BYTES / 2 + (i) / (2 * size) * size + (i) % size)
#define BYTE(i) ((i) / size % 2 ? b[AT(i)] : a[AT(i)])
#define FOUR(i) BYTE(i), BYTE(i + 1), BYTE(i + 2), BYTE(i + 3)
    return (Side){FOUR(0), FOUR(4), FOUR(8), FOUR(12)};
}

SPECIALISED void transpose_square(char *to, int64_t to_down, const char *from, int64_t from_step, int size) {
    const int count = SIDE_BYTES / size;
    Side sides[SIDE_BYTES], next[SIDE_BYTES];
#pragma GCC unroll 16
    for (int i = 0; i < count; i++) memcpy(&sides[i], from + i * from_step, SIDE_BYTES);
#pragma GCC unroll 4
    for (int round = 1; round < count; round *= 2) {
#pragma GCC unroll 16
        for (int i = 0; i < count; i++) next[i] = interleaved(sides[i / 2], sides[(i + count) / 2], i % 2, size);
#pragma GCC unroll 16
        for (int i = 0; i < count; i++) sides[i] = next[i];
    }
#pragma GCC unroll 16
    for (int i = 0; i < count; i++) memcpy(to + i * to_down, &sides[i], SIDE_BYTES);
}

// The last squares overlap their neighbours.
SPECIALISED void transpose(Tile to, Tile from, int64_t columns, int64_t rows, int size) {
    const int count = SIDE_BYTES / size;
    for (int64_t x = 0; x < columns; x += count) {
        int64_t column = x + count <= columns ? x : columns - count;
        for (int64_t y = 0; y < rows; y += count) {
            int64_t row = y + count <= rows ? y : rows - count;
            transpose_square(to.first + row * to.down + column * size, to.down,
                             from.first + column * from.step + row * size, from.step, size);
        }
    }
}

void copy_tile(Tile to, Tile from, int64_t columns, int64_t rows, int64_t size) {
    if (to.step == size && from.down == size && columns * size >= SIDE_BYTES && rows * size >= SIDE_BYTES) {
        if (size == 1) transpose(to, from, columns, rows, 1);
        else if (size == 2) transpose(to, from, columns, rows, 2);
        else if (size == 4) transpose(to, from, columns, rows, 4);
        else transpose(to, from, columns, rows, 8);
    } else if (to.step == size && from.step == size && columns >= 8) {
        for (int64_t y = 0; y < rows; y++) memcpy(to.first + y * to.down, from.first + y * from.down, columns * size);
    } else if (rows > columns) {
        for (int64_t x = 0; x < columns; x++)
            copy_strided(to.first + x * to.step, to.down, from.first + x * from.step, from.down, rows, size);
    } else {
        for (int64_t y = 0; y < rows; y++)
            copy_strided(to.first + y * to.down, to.step, from.first + y * from.down, from.step, columns, size);
    }
}
