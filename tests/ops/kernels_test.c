// Holds each instruction set's kernels to the serial ones: at every length up to the argument, and every alignment.
// Each buffer ends where its allocation does, so that AddressSanitizer sees a stray read. Prints the sets it checked.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "kernels/half.h"

enum { LINE = 64 };

static const Kernels *const serial = &serial_kernels;
static const Kernels *tested;
static void *allocations[8];
static int allocation_count;

#define REQUIRE(condition)                                                                                \
    if (!(condition)) {                                                                                   \
        printf("%s fails %s at line %d: n %zu, shift %zu\n", tested->name, __func__, __LINE__, n, shift); \
        exit(1);                                                                                          \
    }

static uint64_t random_word(void) {
    static uint64_t state = 88172645463325252u;
    state ^= state << 13, state ^= state >> 7, state ^= state << 17;
    return state;
}

// `shift` bytes past a cache line's start. The bytes before it are a canary.
static void *buffer(size_t bytes, size_t shift) {
    void *memory;
    if (posix_memalign(&memory, LINE, LINE + shift + bytes)) exit(2);
    allocations[allocation_count++] = memset(memory, 0xa5, LINE + shift + bytes);
    return (char *)memory + LINE + shift;
}

static bool same(const void *got, const void *expected, size_t bytes) {
    return memcmp((const char *)got - LINE, (const char *)expected - LINE, LINE + bytes) == 0;
}

static void free_buffers(void) {
    while (allocation_count) free(allocations[--allocation_count]);
}

static size_t aligned(size_t shift, size_t size) { return shift % LINE / size * size; }

// Bytes from a few, so that ties, zeros of both signs, infinities and NaNs are common in every dtype.
static void *edgy(size_t bytes, size_t shift) {
    static const uint8_t choices[] = {0, 0, 0, 0, 0x80, 0x80, 0x7f, 0xff, 0x7c, 0xf0, 1};
    uint8_t *values = buffer(bytes, shift);
    for (size_t i = 0; i < bytes; i++) values[i] = choices[random_word() % sizeof choices];
    return values;
}

static float *floats(size_t n, size_t shift) {
    float *values = buffer(4 * n, aligned(shift, 4));
    for (size_t i = 0; i < n; i++) values[i] = (float)(int16_t)random_word() / 512;
    return values;
}

static void test_fill(size_t n, size_t shift) {
    for (size_t size = 1; size <= 8; size *= 2) {
        uint64_t pattern = 0x0807060504030201 & (~UINT64_C(0) >> (64 - 8 * size));
        for (size_t bits = 8 * size; bits < 64; bits *= 2) pattern |= pattern << bits;
        void *got = buffer(n * size, aligned(shift, size)), *expected = buffer(n * size, 0);
        tested->fill(got, pattern, n * size, (n + shift / 8) % 2);
        for (size_t i = 0; i < n; i++) memcpy((char *)expected + i * size, &pattern, size);
        REQUIRE(same(got, expected, n * size));
        free_buffers();
    }
}

static void test_compare(size_t n, size_t shift) {
    for (Dtype dtype = 0; dtype < DTYPE_COUNT; dtype++) {
        size_t size = dtype_size(dtype);
        char *a = edgy(n * size, aligned(shift, size)), *b = edgy(n * size, aligned(3 * shift, size));
        for (size_t i = 0; i < n; i += 3) memcpy(b + i * size, a + i * size, size);
        uint8_t *got = buffer(n, shift), *expected = buffer(n, 0);
        for (Relation relation = 0; relation < RELATION_COUNT; relation++) {
            tested->compare[dtype](relation, a, b, got, n);
            serial->compare[dtype](relation, a, b, expected, n);
            REQUIRE(same(got, expected, n));
        }
        free_buffers();
    }
}

static void test_gather(size_t n, size_t shift) {
    for (size_t size = 1; size <= 8; size *= 2) {
        size_t width = 1 + shift;
        char *row = edgy(width * size, 0), *got = buffer(n * size, aligned(shift, size)),
             *expected = buffer(n * size, 0);
        int64_t *index = buffer(8 * n, aligned(shift, 8));
        for (size_t i = 0; i < n; i++)
            index[i] = random_word() % width, memcpy(expected + i * size, row + index[i] * size, size);
        REQUIRE(tested->gather(got, row, width, index, n, size) && same(got, expected, n * size));
        if (n) {
            index[random_word() % n] = (int64_t[]){-1, width, INT64_MIN, INT64_MAX, INT64_C(1) << 32}[shift % 5];
            REQUIRE(!tested->gather(got, row, width, index, n, size));
        }
        free_buffers();
    }
}

static void test_randn(size_t n, size_t shift) {
    if (shift % 4) return;
    Stream stream = {random_word(), random_word()};
    uint64_t first = (UINT64_C(1) << 32) - shift;  // so that the counter carries
    float *got = buffer(16 * n, shift), *expected = buffer(16 * n, 0);
    tested->randn(got, stream, first, n);
    serial->randn(expected, stream, first, n);
    for (size_t i = 0; i < 4 * n; i++) REQUIRE(fabsf(got[i] - expected[i]) <= 2e-6f);
    REQUIRE(same(got, expected, 0));
    free_buffers();
}

static void test_dequantize(size_t n, size_t shift) {
    for (Dtype dtype = F16; dtype <= F32; dtype++) {
        size_t size = dtype_size(dtype), packed_step = n + ROW_TRAILER;
        uint8_t *packed = buffer(2 * packed_step, shift);
        for (size_t i = 0; i < 2 * packed_step; i++) packed[i] = (uint8_t)random_word();
        for (size_t row = 0; row < 2; row++) memcpy(packed + row * packed_step + n, floats(2, 0), ROW_TRAILER);
        void *got = buffer(2 * n * size, aligned(shift, size)), *expected = buffer(2 * n * size, 0);
        tested->dequantize(got, n * size, packed, packed_step, 2, n, dtype);
        serial->dequantize(expected, n * size, packed, packed_step, 2, n, dtype);
        REQUIRE(same(got, expected, 2 * n * size));
        free_buffers();
    }
}

static void test_sum_bags(size_t n, size_t shift) {
    enum { ROWS = 3, PICKS = 40 };
    if (shift % 9) return;
    size_t step = n + ROW_TRAILER;
    for (Dtype dtype = F16; dtype <= F32; dtype++) {
        uint8_t *packed = buffer(ROWS * step, shift);
        for (size_t i = 0; i < ROWS * step; i++) packed[i] = (uint8_t)random_word();
        float *trailers = floats(2 * ROWS, 0);
        for (size_t row = 0; row < ROWS; row++) memcpy(packed + row * step + n, trailers + 2 * row, ROW_TRAILER);
        int32_t *picks = buffer(4 * PICKS, 0);
        for (size_t i = 0; i < PICKS; i++) picks[i] = random_word() % ROWS;
        int64_t offsets[] = {0, shift / 9};
        const float *weights = shift % 2 ? floats(PICKS, 0) : NULL;
        Lookup lookup = {packed, ROWS, step, n, {picks, PICKS, false}, weights, PICKS, {offsets, 2, true}};
        size_t size = dtype_size(dtype);
        void *got = buffer(2 * n * size, aligned(shift, size)), *expected = buffer(2 * n * size, 0);
        REQUIRE(tested->sum_bags(got, dtype, &lookup, 0, 2));
        serial->sum_bags(expected, dtype, &lookup, 0, 2);
        REQUIRE(same(got, expected, 2 * n * size));
        picks[PICKS - 1] = shift % 2 ? -1 : ROWS;
        REQUIRE(n == 0 || !tested->sum_bags(got, dtype, &lookup, 0, 2));
        offsets[1] = PICKS + 1;
        REQUIRE(!tested->sum_bags(got, dtype, &lookup, 0, 1));
        free_buffers();
    }
}

static void test_quantize(size_t n, size_t shift) {
    size_t rows = shift % 16 ? 1 : 9, step = n + ROW_TRAILER;
    for (Dtype dtype = F16; n && dtype <= F32; dtype++) {
        size_t size = dtype_size(dtype);
        float *singles = floats(rows * n, shift);
        static const uint32_t special[] = {0x7fc00000, 0x7f800001, 0x7f800000, 0xff800000, 0x80000000, 0x7f7fffff};
        if (shift % 3 == 0) singles[random_word() % n] = bits_float(special[shift / 3 % 6]);
        void *values = dtype == F32 ? singles : buffer(rows * n * size, aligned(shift, size));
        if (dtype != F32) serial->narrow(values, singles, rows * n, dtype);
        uint8_t *got = buffer(rows * step, shift), *expected = buffer(rows * step, 0);
        tested->quantize(got, step, values, n * size, rows, n, dtype);
        serial->quantize(expected, step, values, n * size, rows, n, dtype);
        REQUIRE(same(got, expected, rows * step));
        free_buffers();
    }
}

static void test_conversions(size_t n, size_t shift) {
    for (Dtype dtype = F16; dtype <= BF16; dtype++) {
        uint32_t *singles = buffer(4 * n, aligned(shift, 4));
        for (size_t i = 0; i < n; i++)
            singles[i] = (uint32_t)random_word() & (i % 2 ? ~0u : i % 4 ? ~0xfffu : ~0x7fffu);
        uint16_t *got = buffer(2 * n, aligned(shift, 2)), *expected = buffer(2 * n, 0);
        tested->narrow(got, (float *)singles, n, dtype);
        serial->narrow(expected, (float *)singles, n, dtype);
        REQUIRE(same(got, expected, 2 * n));
        float *widened_got = buffer(4 * n, aligned(shift, 4)), *widened_expected = buffer(4 * n, 0);
        tested->widen(widened_got, got, n, dtype);
        serial->widen(widened_expected, got, n, dtype);
        REQUIRE(same(widened_got, widened_expected, 4 * n));
        free_buffers();
    }
}

int main(int count, char **arguments) {
    size_t longest = count > 1 ? (size_t)atoi(arguments[1]) : 0;
    void (*const tests[])(size_t, size_t) = {test_fill,       test_compare,  test_gather,   test_randn,
                                             test_dequantize, test_sum_bags, test_quantize, test_conversions};
    for (const Kernels *const *set = supported_kernels(); (tested = *set); set++) {
        for (size_t t = 0; t < sizeof tests / sizeof *tests; t++)
            for (size_t n = 0; n <= longest; n++)
                for (size_t shift = 0; shift < LINE; shift++) tests[t](n, shift);
        for (size_t shift = 0; shift < LINE; shift += 7) test_fill((600 << 10) + shift, shift);
        puts(tested->name);
    }
    return 0;
}
