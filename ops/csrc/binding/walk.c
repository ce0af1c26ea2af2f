#include "binding/walk.h"

enum { STRIP = 128, CACHE_LINE = 64 };

void walk_begin(Walk *walk, int rank, const int64_t *shape) {
    walk->rank = rank, walk->runs = NULL, walk->in_strips = false, walk->least_share = 1;
    for (int d = 0; d < rank; d++) walk->shape[d] = shape[d];
    memset(walk->steps, 0, rank * sizeof walk->steps[0]);
    memset(walk->data, 0, sizeof walk->data);
}

void walk_operand(Walk *walk, int operand, const Tensor *tensor) {
    walk->data[operand] = tensor->data;
    for (int d = 0; d < tensor->rank; d++) {
        int64_t step = tensor->shape[d] == 1 ? 0 : tensor->strides[d] * (int64_t)dtype_size(tensor->dtype);
        walk->steps[walk->rank - tensor->rank + d][operand] = step;
    }
}

static void move_dimension(Walk *walk, int to, int64_t size, const int64_t steps[OPERANDS]) {
    walk->shape[to] = size;
    memmove(walk->steps[to], steps, sizeof walk->steps[to]);
}

// Sorts the dimensions by operand 0's steps, and merges neighbours that every operand crosses evenly.
static void simplify(Walk *walk) {
    int kept = 0;
    for (int d = 0; d < walk->rank; d++) {
        int64_t size = walk->shape[d], steps[OPERANDS];
        if (size == 1) continue;
        memcpy(steps, walk->steps[d], sizeof steps);
        int place = kept++;
        for (; place > 0 && walk->steps[place - 1][0] < steps[0]; place--)
            move_dimension(walk, place, walk->shape[place - 1], walk->steps[place - 1]);
        move_dimension(walk, place, size, steps);
    }
    if (kept == 0) move_dimension(walk, kept++, 1, (int64_t[OPERANDS]){0});
    walk->rank = 1;
    for (int d = 1; d < kept; d++) {
        int last = walk->rank - 1;
        bool even = true;
        for (int k = 0; k < OPERANDS; k++) even &= walk->steps[last][k] == walk->steps[d][k] * walk->shape[d];
        if (even) move_dimension(walk, last, walk->shape[last] * walk->shape[d], walk->steps[d]);
        else move_dimension(walk, walk->rank++, walk->shape[d], walk->steps[d]);
    }
}

typedef struct {
    const Walk *walk;
    Run *run;
    void *context;
} Job;

static void advance(char *at[OPERANDS], const int64_t steps[OPERANDS], int64_t count) {
    for (int k = 0; k < OPERANDS; k++) at[k] = (char *)((uintptr_t)at[k] + (uintptr_t)(count * steps[k]));
}

static void walk_range(int64_t begin, int64_t end, void *context) {
    const Job *job = context;
    const Walk *walk = job->walk;
    int inner = walk->rank - 1;
    int64_t index[MAX_RANK], rest = begin;
    char *at[OPERANDS];
    memcpy(at, walk->data, sizeof at);
    for (int d = inner; d >= 0; d--) {
        index[d] = rest ? rest % walk->shape[d] : 0;
        rest = rest ? rest / walk->shape[d] : 0;
        advance(at, walk->steps[d], index[d]);
    }
    for (int64_t left = end - begin;;) {
        int64_t n = walk->shape[inner] - index[inner] < left ? walk->shape[inner] - index[inner] : left;
        if (walk->runs && inner > 0 && index[inner] == 0 && left >= 2 * n) {
            int64_t rest = walk->shape[inner - 1] - index[inner - 1], rows = left / n < rest ? left / n : rest;
            walk->runs(at, walk->steps[inner], n, walk->steps[inner - 1], rows, job->context);
            advance(at, walk->steps[inner - 1], rows - 1);
            index[inner - 1] += rows - 1, n *= rows;
        } else {
            job->run(at, walk->steps[inner], n, job->context);
        }
        if ((left -= n) == 0) return;
        int d = inner;
        do {
            advance(at, walk->steps[d], -index[d]);
            index[d--] = 0;
        } while (index[d] + 1 == walk->shape[d]);
        index[d]++;
        advance(at, walk->steps[d], 1);
    }
}

// Each of its elements in a run is on a cache line of its own, which the next runs will want again.
static bool has_transposed_operand(const Walk *walk) {
    const int64_t *along = walk->steps[walk->rank - 1], *down = walk->steps[walk->rank - 2];
    for (int k = 0; k < OPERANDS; k++)
        if (along[k] >= CACHE_LINE && down[k] > 0 && down[k] < CACHE_LINE) return true;
    return false;
}

void walk_all(Walk *walk, int64_t grain, Run *run, void *context) {
    int64_t count = 1;
    for (int d = 0; d < walk->rank; d++) count *= walk->shape[d];
    if (count == 0) return;
    simplify(walk);
    Job job = {walk, run, context};
    int inner = walk->rank - 1;
    int64_t columns = walk->shape[inner], strips = columns / STRIP;
    if (inner == 0 || strips < 2 || !(walk->in_strips || has_transposed_operand(walk))) {
        parallel_for(count, grain, walk->least_share, walk_range, &job);
        return;
    }
    // The strips become a dimension outside the last two. What is left of the columns is one more, narrower, strip.
    int64_t across[OPERANDS];
    for (int k = 0; k < OPERANDS; k++) across[k] = walk->steps[inner][k] * STRIP;
    move_dimension(walk, inner + 1, STRIP, walk->steps[inner]);
    move_dimension(walk, inner, walk->shape[inner - 1], walk->steps[inner - 1]);
    move_dimension(walk, inner - 1, strips, across);
    walk->rank++;
    parallel_for(count / columns * strips * STRIP, grain, walk->least_share, walk_range, &job);
    advance(walk->data, across, strips);
    walk->shape[inner - 1] = 1, walk->shape[inner + 1] = columns % STRIP;
    parallel_for(count / columns * (columns % STRIP), grain, walk->least_share, walk_range, &job);
}
