#if defined(__x86_64__)
#include <immintrin.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma,f16c"))), apply_to = function)
#else
#pragma GCC target("avx2,fma,f16c,tune=haswell")  // the generic tuning splits unaligned loads and stores in two
#endif

#define VECTOR_BYTES 32
#define NARROWER avx2_short_kernels
#include "kernels/isa/vector.h"

SPECIALISED void store_uncached(void *aligned, vu8 value) { _mm256_stream_si256(aligned, (__m256i)value); }
SPECIALISED void finish_uncached(void) { _mm_sfence(); }

SPECIALISED vu8 halve_masks(vu8 first, vu8 second) {
    return (vu8)in_order((vu16)_mm256_packs_epi16((__m256i)first, (__m256i)second));
}

SPECIALISED void split_halves(vu32 first, vu32 second, vu16 *low, vu16 *high) {
    __m256i order = _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15));
    __m256i a = _mm256_shuffle_epi8((__m256i)first, order), b = _mm256_shuffle_epi8((__m256i)second, order);
    *low = (vu16)_mm256_unpacklo_epi64(a, b), *high = (vu16)_mm256_unpackhi_epi64(a, b);
}

SPECIALISED vu16 in_order(vu16 halves) { return (vu16)_mm256_permute4x64_epi64((__m256i)halves, 0xd8); }

SPECIALISED vf32 fused(vf32 a, vf32 b, vf32 c) { return _mm256_fmadd_ps(a, b, c); }
SPECIALISED vf32 square_root(vf32 a) { return _mm256_sqrt_ps(a); }
SPECIALISED vf32 smaller(vf32 a, vf32 b) { return _mm256_min_ps(a, b); }
SPECIALISED vf32 larger(vf32 a, vf32 b) { return _mm256_max_ps(a, b); }

SPECIALISED float smallest(vf32 numbers) {
    __m128 least = _mm_min_ps(_mm256_castps256_ps128(numbers), _mm256_extractf128_ps(numbers, 1));
    least = _mm_min_ps(least, _mm_movehl_ps(least, least));
    return _mm_cvtss_f32(_mm_min_ss(least, _mm_movehdup_ps(least)));
}

SPECIALISED void multiply_wide(vu32 a, uint32_t b, vu32 *high, vu32 *low) {
    __m256i factor = _mm256_set1_epi32((int)b);
    __m256 front = (__m256)_mm256_mul_epu32(_mm256_shuffle_epi32((__m256i)a, 0x50), factor);
    __m256 back = (__m256)_mm256_mul_epu32(_mm256_shuffle_epi32((__m256i)a, 0xfa), factor);
    *high = (vu32)_mm256_shuffle_ps(front, back, 0xdd);
    *low = (vu32)_mm256_shuffle_ps(front, back, 0x88);
}

SPECIALISED void store_interleaved(float *to, vf32 a, vf32 b, vf32 c, vf32 d) {
    __m256 ab01 = _mm256_unpacklo_ps(a, b), ab23 = _mm256_unpackhi_ps(a, b);
    __m256 cd01 = _mm256_unpacklo_ps(c, d), cd23 = _mm256_unpackhi_ps(c, d);
    _mm256_storeu2_m128(to + 16, to, _mm256_shuffle_ps(ab01, cd01, 0x44));
    _mm256_storeu2_m128(to + 20, to + 4, _mm256_shuffle_ps(ab01, cd01, 0xee));
    _mm256_storeu2_m128(to + 24, to + 8, _mm256_shuffle_ps(ab23, cd23, 0x44));
    _mm256_storeu2_m128(to + 28, to + 12, _mm256_shuffle_ps(ab23, cd23, 0xee));
}

SPECIALISED vu8 rounded_bytes(vf32 a, vf32 b, vf32 c, vf32 d) {
    __m256i ab = _mm256_packs_epi32(_mm256_cvtps_epi32(a), _mm256_cvtps_epi32(b));
    __m256i cd = _mm256_packs_epi32(_mm256_cvtps_epi32(c), _mm256_cvtps_epi32(d));
    return (vu8)_mm256_permutevar8x32_epi32(_mm256_packus_epi16(ab, cd), _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

SPECIALISED __m128i pack_u16(vu32 values) {
    return _mm_packus_epi32(_mm256_castsi256_si128((__m256i)values), _mm256_extracti128_si256((__m256i)values, 1));
}

SPECIALISED vf32 load_u8(const uint8_t *from) { return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadu_si64(from))); }
SPECIALISED vu32 load_u16(const void *from) { return (vu32)_mm256_cvtepu16_epi32(_mm_loadu_si128(from)); }
SPECIALISED vf32 load_f16(const void *from) { return _mm256_cvtph_ps(_mm_loadu_si128(from)); }
SPECIALISED void store_u16(void *to, vu32 values) { _mm_storeu_si128(to, pack_u16(values)); }
SPECIALISED void store_f16(void *to, vf32 v) { _mm_storeu_si128(to, _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT)); }

const Kernels avx2_kernels = KERNEL_TABLE("avx2");

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
