// Visiting the elements of up to three strided operands in step, as runs along the innermost dimension.
#pragma once

#include "binding/torch.h"

enum { OPERANDS = 3 };

// Handles `n` elements, of which the first is at `at[operand]`; the steps are in bytes.
typedef void Run(char *const at[OPERANDS], const int64_t step[OPERANDS], int64_t n, void *context);

// Handles `rows` such runs, each `down[operand]` bytes after the last.
typedef void Runs(char *const at[OPERANDS], const int64_t step[OPERANDS], int64_t n, const int64_t down[OPERANDS],
                  int64_t rows, void *context);

typedef struct {
    int rank;
    Runs *runs;           // if it is set, it gets whole runs that follow each other evenly
    bool in_strips;       // finish a strip of columns before the next, because successive runs share memory
    int64_t least_share;  // elements of one thread
    int64_t shape[MAX_RANK];
    int64_t steps[MAX_RANK][OPERANDS];
    char *data[OPERANDS];
} Walk;

static inline void run_each(Run *run, char *const at[OPERANDS], const int64_t step[OPERANDS], int64_t n,
                            const int64_t down[OPERANDS], int64_t rows, void *context) {
    for (int64_t row = 0; row < rows; row++) {
        char *first[OPERANDS];
        for (int k = 0; k < OPERANDS; k++) first[k] = at[k] + row * down[k];
        run(first, step, n, context);
    }
}

// Operands that are never set stand still at NULL.
void walk_begin(Walk *walk, int rank, const int64_t *shape);
// Aligns the tensor's last dimensions with the walk's, and broadcasts it along the others and those of size 1.
void walk_operand(Walk *walk, int operand, const Tensor *tensor);
// Goes through operand 0 in memory order. `grain` is the number of elements that is worth the threads.
void walk_all(Walk *walk, int64_t grain, Run *run, void *context);
