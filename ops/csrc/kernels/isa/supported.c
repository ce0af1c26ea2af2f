#include <unistd.h>

#include "kernels/kernels.h"

size_t second_level_bytes = 512 << 10;

const Kernels *const *supported_kernels(void) {
#ifdef _SC_LEVEL2_CACHE_SIZE
    long bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
    if (bytes > 0) second_level_bytes = bytes;
#endif
#if defined(__x86_64__)
    static const Kernels *const sets[] = {&avx512_kernels, &avx2_kernels, &serial_kernels, NULL};
    // These also ask whether the operating system saves the wide registers. Every AVX2 processor has F16C.
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    bool avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                  __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    return sets + (avx512 ? 0 : avx2 ? 1 : 2);
#elif defined(__aarch64__)
    static const Kernels *const sets[] = {&neon_kernels, &serial_kernels, NULL};
    return sets;
#else
    static const Kernels *const sets[] = {&serial_kernels, NULL};
    return sets;
#endif
}
