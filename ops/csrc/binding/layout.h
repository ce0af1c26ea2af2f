// How torch lays out the result of an elementwise operator. A caller's `view` fails on any other layout.
#pragma once

#include "binding/torch.h"

typedef struct {
    int rank;
    int64_t shape[MAX_RANK], strides[MAX_RANK];
} Layout;

// For operands that are compared as `common`. False if their shapes do not broadcast.
bool elementwise_layout(const Tensor *a, const Tensor *b, Dtype common, Layout *layout);
