#if defined(__aarch64__)
#include <arm_neon.h>

#define VECTOR_BYTES 16
#define NARROWER serial_kernels
#define WHOLE_VECTOR_MOVES
#include "kernels/isa/vector.h"

// Arm cores notice a long run of stores and bypass the cache by themselves.
SPECIALISED void store_uncached(void *aligned, vu8 value) { store(aligned, value); }
SPECIALISED void finish_uncached(void) {}

SPECIALISED vu8 halve_masks(vu8 first, vu8 second) { return (vu8)vuzp1q_u8((uint8x16_t)first, (uint8x16_t)second); }

SPECIALISED void split_halves(vu32 first, vu32 second, vu16 *low, vu16 *high) {
    *low = vuzp1q_u16((uint16x8_t)first, (uint16x8_t)second), *high = vuzp2q_u16((uint16x8_t)first, (uint16x8_t)second);
}

SPECIALISED vu16 in_order(vu16 halves) { return halves; }

SPECIALISED vf32 fused(vf32 a, vf32 b, vf32 c) { return vfmaq_f32(c, a, b); }
SPECIALISED vf32 square_root(vf32 a) { return vsqrtq_f32(a); }
// Not fminnm and fmaxnm: they pass over a quiet NaN only.
SPECIALISED vf32 smaller(vf32 a, vf32 b) { return vbslq_f32(vcltq_f32(a, b), a, b); }
SPECIALISED vf32 larger(vf32 a, vf32 b) { return vbslq_f32(vcgtq_f32(a, b), a, b); }
SPECIALISED float smallest(vf32 numbers) { return vminvq_f32(numbers); }

SPECIALISED void multiply_wide(vu32 a, uint32_t b, vu32 *high, vu32 *low) {
    uint32x4_t front = (uint32x4_t)vmull_n_u32(vget_low_u32(a), b), back = (uint32x4_t)vmull_high_n_u32(a, b);
    *high = vuzp2q_u32(front, back);
    *low = vuzp1q_u32(front, back);
}

SPECIALISED void store_interleaved(float *to, vf32 a, vf32 b, vf32 c, vf32 d) {
    vst4q_f32(to, (float32x4x4_t){{a, b, c, d}});
}

SPECIALISED vu8 rounded_bytes(vf32 a, vf32 b, vf32 c, vf32 d) {
    uint16x8_t ab = vqmovn_high_u32(vqmovn_u32(vcvtnq_u32_f32(a)), vcvtnq_u32_f32(b));
    uint16x8_t cd = vqmovn_high_u32(vqmovn_u32(vcvtnq_u32_f32(c)), vcvtnq_u32_f32(d));
    return (vu8)vqmovn_high_u16(vqmovn_u16(ab), cd);
}

SPECIALISED vf32 load_u8(const uint8_t *from) {
    uint32_t word;
    memcpy(&word, from, sizeof word);
    const uint8x16_t spread = {0, 255, 255, 255, 1, 255, 255, 255, 2, 255, 255, 255, 3, 255, 255, 255};
    return vcvtq_f32_u32((uint32x4_t)vqtbl1q_u8((uint8x16_t)vdupq_n_u32(word), spread));
}

SPECIALISED vu32 load_u16(const void *from) { return vmovl_u16(vld1_u16(from)); }
SPECIALISED vf32 load_f16(const void *from) { return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from))); }

SPECIALISED void store_u16(void *to, vu32 values) { vst1_u16(to, vmovn_u32(values)); }
SPECIALISED void store_f16(void *to, vf32 values) { vst1_u16(to, vreinterpret_u16_f16(vcvt_f16_f32(values))); }

// A byte under the exponent of 2^23 is that plus the byte. Subtracting runs in every pipe, and converting in few.
// `fmla` overwrites its addend, and a fresh one from memory takes no vector pipe, where a copy would.
SPECIALISED void unpack_4(const uint8_t *from, vf32 scale, const vf32 *bias, vf32 values[4]) {
    uint8x16_t bytes = vld1q_u8(from), zero = vdupq_n_u8(0);
    uint16x8_t halves[] = {(uint16x8_t)vzip1q_u8(bytes, zero), (uint16x8_t)vzip2q_u8(bytes, zero)};
    for (size_t k = 0; k < 4; k++) {
        uint16x8_t exponent = vdupq_n_u16(0x4b00), half = halves[k / 2];
        vf32 raised = (vf32)(k % 2 ? vzip2q_u16(half, exponent) : vzip1q_u16(half, exponent));
        __asm__ volatile("ldr %q0, %1" : "=w"(values[k]) : "m"(*bias));
        values[k] = fused(raised - 0x1p23f, scale, values[k]);
    }
}

SPECIALISED void store_2_f16(uint16_t *to, vf32 first, vf32 second) {
    vst1q_u16(to, vreinterpretq_u16_f16(vcvt_high_f16_f32(vcvt_f16_f32(first), second)));
}

const Kernels neon_kernels = KERNEL_TABLE("neon");
#endif
