#pragma once

#include <string.h>

#include "kernels/kernels.h"

static void fill(void *out, uint64_t pattern, size_t bytes, bool uncached) {
    (void)uncached;
    char *to = out;
    for (; bytes >= sizeof pattern; bytes -= sizeof pattern, to += sizeof pattern) memcpy(to, &pattern, sizeof pattern);
    memcpy(to, &pattern, bytes);
}
