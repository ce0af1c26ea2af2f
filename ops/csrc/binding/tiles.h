// Copying rectangles of elements between layouts.
#pragma once

#include <stddef.h>
#include <stdint.h>

// The steps are in bytes.
typedef struct {
    char *first;
    int64_t step, down;
} Tile;

void copy_tile(Tile to, Tile from, int64_t columns, int64_t rows, int64_t size);
