#if defined(__x86_64__)
#include <immintrin.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx512f,avx512bw,avx512dq,avx512vl"))), apply_to = function)
#else
#pragma GCC target("avx512f,avx512bw,avx512dq,avx512vl")
#endif

#define VECTOR_BYTES 64
#define NARROWER avx2_kernels
#include "kernels/isa/vector.h"

SPECIALISED void store_uncached(void *aligned, vu8 value) { _mm512_stream_si512(aligned, (__m512i)value); }
SPECIALISED void finish_uncached(void) { _mm_sfence(); }

SPECIALISED vu8 halve_masks(vu8 first, vu8 second) {
    return (vu8)in_order((vu16)_mm512_packs_epi16((__m512i)first, (__m512i)second));
}

SPECIALISED void split_halves(vu32 first, vu32 second, vu16 *low, vu16 *high) {
    __m512i order = _mm512_broadcast_i32x4(_mm_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15));
    __m512i a = _mm512_shuffle_epi8((__m512i)first, order), b = _mm512_shuffle_epi8((__m512i)second, order);
    *low = (vu16)_mm512_unpacklo_epi64(a, b), *high = (vu16)_mm512_unpackhi_epi64(a, b);
}

SPECIALISED vu16 in_order(vu16 halves) {
    return (vu16)_mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), (__m512i)halves);
}

SPECIALISED vf32 fused(vf32 a, vf32 b, vf32 c) { return _mm512_fmadd_ps(a, b, c); }
SPECIALISED vf32 square_root(vf32 a) { return _mm512_sqrt_ps(a); }
SPECIALISED vf32 smaller(vf32 a, vf32 b) { return _mm512_min_ps(a, b); }
SPECIALISED vf32 larger(vf32 a, vf32 b) { return _mm512_max_ps(a, b); }
SPECIALISED float smallest(vf32 numbers) { return _mm512_reduce_min_ps(numbers); }

SPECIALISED void multiply_wide(vu32 a, uint32_t b, vu32 *high, vu32 *low) {
    __m512i factor = _mm512_set1_epi32((int)b);
    __m512i even = _mm512_mul_epu32((__m512i)a, factor);
    __m512i odd = _mm512_mul_epu32(_mm512_srli_epi64((__m512i)a, 32), factor);
    *high = (vu32)_mm512_mask_shuffle_epi32(odd, 0x5555, even, _MM_PERM_CDAB);
    *low = (vu32)_mm512_mask_shuffle_epi32(even, 0xaaaa, odd, _MM_PERM_CDAB);
}

SPECIALISED void store_interleaved(float *to, vf32 a, vf32 b, vf32 c, vf32 d) {
    __m512i front = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    __m512i back = _mm512_add_epi32(front, _mm512_set1_epi32(8));
    __m512 ac_front = _mm512_permutex2var_ps(a, front, c), ac_back = _mm512_permutex2var_ps(a, back, c);
    __m512 bd_front = _mm512_permutex2var_ps(b, front, d), bd_back = _mm512_permutex2var_ps(b, back, d);
    _mm512_storeu_ps(to, _mm512_permutex2var_ps(ac_front, front, bd_front));
    _mm512_storeu_ps(to + 16, _mm512_permutex2var_ps(ac_front, back, bd_front));
    _mm512_storeu_ps(to + 32, _mm512_permutex2var_ps(ac_back, front, bd_back));
    _mm512_storeu_ps(to + 48, _mm512_permutex2var_ps(ac_back, back, bd_back));
}

SPECIALISED vu8 rounded_bytes(vf32 a, vf32 b, vf32 c, vf32 d) {
    __m512i ab = _mm512_packs_epi32(_mm512_cvtps_epi32(a), _mm512_cvtps_epi32(b));
    __m512i cd = _mm512_packs_epi32(_mm512_cvtps_epi32(c), _mm512_cvtps_epi32(d));
    __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    return (vu8)_mm512_permutexvar_epi32(order, _mm512_packus_epi16(ab, cd));
}

SPECIALISED vf32 load_u8(const uint8_t *from) {
    return _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)from)));
}
SPECIALISED vu32 load_u16(const void *from) { return (vu32)_mm512_cvtepu16_epi32(_mm256_loadu_si256(from)); }
SPECIALISED vf32 load_f16(const void *from) { return _mm512_cvtph_ps(_mm256_loadu_si256(from)); }
SPECIALISED void store_u16(void *to, vu32 v) { _mm256_storeu_si256(to, _mm512_cvtepi32_epi16((__m512i)v)); }
SPECIALISED void store_f16(void *to, vf32 v) { _mm256_storeu_si256(to, _mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT)); }

const Kernels avx512_kernels = KERNEL_TABLE("avx512");

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
