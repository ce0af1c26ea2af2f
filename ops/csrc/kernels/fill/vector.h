#pragma once

static void fill(void *out, uint64_t pattern, size_t bytes, bool uncached) {
    if (bytes < VECTOR_BYTES) {
        NARROWER.fill(out, pattern, bytes, false);
        return;
    }
    // Both ends are written unaligned. The body starts on an element boundary too, so the pattern stays in phase.
    vu8 value = (vu8)(pattern + (vu64){0});
    char *last = (char *)out + bytes - VECTOR_BYTES;
    store(out, value);
    store(last, value);
    char *to = (char *)out + (VECTOR_BYTES - (uintptr_t)out % VECTOR_BYTES);
    if (uncached) {
        for (; to < last; to += VECTOR_BYTES) store_uncached(to, value);
        finish_uncached();
        return;
    }
#if defined(__x86_64__)
    // Past the second-level cache, string stores win: they need not read the lines that they replace.
    if (bytes >= second_level_bytes) {
        size_t words = (size_t)(last - to) / 8 + 1;
        __asm__ volatile("rep stosq" : "+D"(to), "+c"(words) : "a"(pattern) : "memory");
        return;
    }
#endif
    for (; last - to > 3 * VECTOR_BYTES; to += 4 * VECTOR_BYTES)
        for (int k = 0; k < 4; k++) store(to + k * VECTOR_BYTES, value);
    for (; to < last; to += VECTOR_BYTES) store(to, value);
}
