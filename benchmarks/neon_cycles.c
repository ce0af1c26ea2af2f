// Calls one kernel on `count` elements, for neon_cycles.py to model what that executes.
#include <stdlib.h>
#include <string.h>

#include "kernels/kernels.h"

enum { MOST = 8192 };
static _Alignas(64) char a[8 * MOST], b[8 * MOST], out[8 * MOST];

int main(int count, char **arguments) {
    if (count != 3) return 2;
    const Kernels *k = supported_kernels()[0];
    const char *name = arguments[1];
    size_t n = (size_t)atoi(arguments[2]);
    if (n > MOST) return 2;
    Lookup lookup = {(uint8_t *)a, 1, 128 + ROW_TRAILER, 128, {b, n / 128, true}, .length = n / 128};
    if (!strcmp(name, "fill float16")) k->fill(out, 1, 2 * n, false);
    else if (!strcmp(name, "lt float32")) k->compare[F32](LT, a, b, (uint8_t *)out, n);
    else if (!strcmp(name, "lt float16")) k->compare[F16](LT, a, b, (uint8_t *)out, n);
    else if (!strcmp(name, "logical_xor bool")) k->compare[BOOL](XOR, a, b, (uint8_t *)out, n);
    else if (!strcmp(name, "gather float32")) return !k->gather(out, a, n, (const int64_t *)b, n, 4);
    else if (!strcmp(name, "randn float32")) k->randn((float *)out, (Stream){1, 2}, 0, n / 4);
    else if (!strcmp(name, "dequantize float32")) k->dequantize(out, 0, (uint8_t *)a, 0, 1, n, F32);
    else if (!strcmp(name, "dequantize float16")) k->dequantize(out, 0, (uint8_t *)a, 0, 1, n, F16);
    else if (!strcmp(name, "dequantize bfloat16")) k->dequantize(out, 0, (uint8_t *)a, 0, 1, n, BF16);
    else if (!strcmp(name, "quantize float32")) k->quantize((uint8_t *)out, 0, a, 0, 1, n, F32);
    else if (!strcmp(name, "quantize float16")) k->quantize((uint8_t *)out, 0, a, 0, 1, n, F16);
    else if (!strcmp(name, "embedding_bag of 128 columns")) return !k->sum_bags(out, F32, &lookup, 0, 1);
    else return 2;
    return 0;
}
