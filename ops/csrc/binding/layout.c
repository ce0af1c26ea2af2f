#include "binding/layout.h"

static bool broadcast(const Tensor *a, const Tensor *b, Layout *layout) {
    int rank = layout->rank = a->rank > b->rank ? a->rank : b->rank;
    for (int d = 0; d < rank; d++) {
        int in_a = d - (rank - a->rank), in_b = d - (rank - b->rank);
        int64_t of_a = in_a < 0 ? 1 : a->shape[in_a], of_b = in_b < 0 ? 1 : b->shape[in_b];
        if (of_a != of_b && of_a != 1 && of_b != 1) return false;
        layout->shape[d] = of_a == 1 ? of_b : of_a;
    }
    return true;
}

// An order lists dimensions, innermost first.
static void plain_order(int rank, int *order) {
    for (int i = 0; i < rank; i++) order[i] = rank - 1 - i;
}

static void lay_out(const int *order, Layout *layout) {
    uint64_t step = 1;  // may wrap for a shape that torch then refuses
    for (int i = 0; i < layout->rank; i++) {
        layout->strides[order[i]] = (int64_t)step;
        step *= layout->shape[order[i]] ? layout->shape[order[i]] : 1;
    }
}

static bool is_dense_in(const int *order, const Tensor *tensor) {
    int64_t step = 1;
    for (int i = 0; i < tensor->rank; i++) {
        if (tensor->shape[order[i]] != 1 && tensor->strides[order[i]] != step) return false;
        step *= tensor->shape[order[i]];
    }
    return true;
}

static bool is_dense(const Tensor *tensor) {
    int order[MAX_RANK];
    for (int d = 0; d < tensor->rank; d++) {
        int place = d;
        for (; place > 0 && tensor->strides[order[place - 1]] > tensor->strides[d]; place--)
            order[place] = order[place - 1];
        order[place] = d;
    }
    return is_dense_in(order, tensor);
}

// Zero where the operand is broadcast.
static int64_t stride_in(const Layout *layout, const Tensor *operand, int d) {
    int own = d - (layout->rank - operand->rank);
    return own < 0 || operand->shape[own] != layout->shape[d] ? 0 : operand->strides[own];
}

// Positive if the two dimensions should change places, negative if not, and zero if no operand has an opinion.
static int opinion(const Layout *layout, const Tensor *operands, int count, int inner, int outer) {
    for (int k = 0; k < count; k++) {
        int64_t inside = stride_in(layout, &operands[k], inner), outside = stride_in(layout, &operands[k], outer);
        if (!inside || !outside) continue;
        if (inside != outside) return inside > outside ? 1 : -1;
        if (layout->shape[inner] > layout->shape[outer]) return 1;
    }
    return 0;
}

// Orders the dimensions as the first operand with an opinion does, so that channels-last stays so.
static void lay_out_like(const Tensor *operands, int count, Layout *layout) {
    int order[MAX_RANK];
    plain_order(layout->rank, order);
    for (int i = 1; i < layout->rank; i++) {
        for (int moving = i, inner = i - 1; inner >= 0; inner--) {
            int swap = opinion(layout, operands, count, order[inner], order[moving]);
            if (swap < 0) break;
            if (swap == 0) continue;
            int displaced = order[inner];
            order[inner] = order[moving], order[moving] = displaced, moving = inner;
        }
    }
    lay_out(order, layout);
}

// torch's short cuts for operands of one shape, which differ from the rule in the strides of dimensions of size 1.
static bool lay_out_as_both(const Tensor *a, const Tensor *b, Layout *layout) {
    static const int channels_last[] = {1, 3, 2, 0};
    int plain[MAX_RANK];
    plain_order(a->rank, plain);
    size_t bytes = a->rank * sizeof *a->strides;
    if (is_dense_in(plain, a) && is_dense_in(plain, b)) lay_out(plain, layout);
    else if (a->rank == 4 && is_dense_in(channels_last, a) && is_dense_in(channels_last, b))
        lay_out(channels_last, layout);
    else if (is_dense(a) && memcmp(a->strides, b->strides, bytes) == 0) memcpy(layout->strides, a->strides, bytes);
    else return false;
    return true;
}

bool elementwise_layout(const Tensor *a, const Tensor *b, Dtype common, Layout *layout) {
    if (!broadcast(a, b, layout)) return false;
    Tensor operands[] = {*a, *b};
    Layout copies[2];
    for (int k = 0; k < 2; k++) {
        // On a CPU, torch first converts such an operand, and it is the dense copy that counts.
        if (operands[k].device_type == DEVICE_CPU && operands[k].dtype != common && !is_dense(&operands[k])) {
            broadcast(&operands[k], &operands[k], &copies[k]);
            lay_out_like(&operands[k], 1, &copies[k]);
            operands[k].strides = copies[k].strides;
        }
    }
    if (!same_shape(a, b->rank, b->shape) || !lay_out_as_both(&operands[0], &operands[1], layout))
        lay_out_like(operands, 2, layout);
    return true;
}
