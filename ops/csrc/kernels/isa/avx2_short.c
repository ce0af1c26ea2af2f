// AVX2's instructions on vectors of 16 bytes, for what is too short for its own. Nothing else selects these.
#if defined(__x86_64__)
#include <immintrin.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma,f16c"))), apply_to = function)
#else
#pragma GCC target("avx2,fma,f16c")
#endif

#define VECTOR_BYTES 16
#define NARROWER serial_kernels
#include "kernels/isa/vector.h"

SPECIALISED void store_uncached(void *aligned, vu8 value) { _mm_stream_si128(aligned, (__m128i)value); }
SPECIALISED void finish_uncached(void) { _mm_sfence(); }

SPECIALISED vu8 halve_masks(vu8 first, vu8 second) { return (vu8)_mm_packs_epi16((__m128i)first, (__m128i)second); }

SPECIALISED void split_halves(vu32 first, vu32 second, vu16 *low, vu16 *high) {
    *low = (vu16)_mm_packus_epi32((__m128i)(first & 0xffff), (__m128i)(second & 0xffff));
    *high = (vu16)_mm_packus_epi32((__m128i)(first >> 16), (__m128i)(second >> 16));
}

SPECIALISED vu16 in_order(vu16 halves) { return halves; }

SPECIALISED vf32 fused(vf32 a, vf32 b, vf32 c) { return _mm_fmadd_ps(a, b, c); }
SPECIALISED vf32 square_root(vf32 a) { return _mm_sqrt_ps(a); }
SPECIALISED vf32 smaller(vf32 a, vf32 b) { return _mm_min_ps(a, b); }
SPECIALISED vf32 larger(vf32 a, vf32 b) { return _mm_max_ps(a, b); }

SPECIALISED float smallest(vf32 numbers) {
    __m128 least = _mm_min_ps(numbers, _mm_movehl_ps(numbers, numbers));
    return _mm_cvtss_f32(_mm_min_ss(least, _mm_movehdup_ps(least)));
}

SPECIALISED void multiply_wide(vu32 a, uint32_t b, vu32 *high, vu32 *low) {
    for (size_t lane = 0; lane < LANES; lane++) (*high)[lane] = (uint64_t)a[lane] * b >> 32;
    *low = a * b;
}

SPECIALISED void store_interleaved(float *to, vf32 a, vf32 b, vf32 c, vf32 d) {
    for (size_t lane = 0; lane < LANES; lane++) store(to + 4 * lane, (vu8)(vf32){a[lane], b[lane], c[lane], d[lane]});
}

SPECIALISED vu8 rounded_bytes(vf32 a, vf32 b, vf32 c, vf32 d) {
    __m128i ab = _mm_packs_epi32(_mm_cvtps_epi32(a), _mm_cvtps_epi32(b));
    return (vu8)_mm_packus_epi16(ab, _mm_packs_epi32(_mm_cvtps_epi32(c), _mm_cvtps_epi32(d)));
}

SPECIALISED vf32 load_u8(const uint8_t *from) {
    int32_t bytes;
    memcpy(&bytes, from, sizeof bytes);
    return _mm_cvtepi32_ps(_mm_cvtepu8_epi32(_mm_cvtsi32_si128(bytes)));
}
SPECIALISED vu32 load_u16(const void *from) { return (vu32)_mm_cvtepu16_epi32(_mm_loadl_epi64(from)); }
SPECIALISED vf32 load_f16(const void *from) { return _mm_cvtph_ps(_mm_loadl_epi64(from)); }
SPECIALISED void store_u16(void *to, vu32 v) { _mm_storel_epi64(to, _mm_packus_epi32((__m128i)v, (__m128i)v)); }
SPECIALISED void store_f16(void *to, vf32 v) { _mm_storel_epi64(to, _mm_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT)); }

const Kernels avx2_short_kernels = KERNEL_TABLE("avx2, short");

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
