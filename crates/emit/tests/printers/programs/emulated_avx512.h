/* AVX-512 through SIMDe. */
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

/* What older releases of SIMDe lack, lane by lane as Intel's manual gives it. */
#define LANES(type, element, value)                           \
    ({                                                        \
        union { type all; element lanes[16]; } result_;       \
        for (int i_ = 0; i_ < 16; i_++) result_.lanes[i_] = value; \
        result_.all;                                          \
    })
#define LANE(vector, element, lane) \
    ({ union { __typeof__(vector) all; element lanes[16]; } from_ = {vector}; from_.lanes[lane]; })

#undef _mm512_cvtepi32_epi8
#undef _mm512_cvtepi32_ps
#undef _mm512_cvtepi8_epi32
#undef _mm512_cvtepu16_epi32
#undef _mm512_cvtepu32_ps
#undef _mm512_cvtepu8_epi32
#undef _mm512_cvtph_ps
#undef _mm512_cvttps_epi32
#undef _mm512_kand
#undef _mm512_knot
#undef _mm512_kor
#undef _mm512_kxor
#undef _mm512_mask_storeu_ps
#undef _mm512_maskz_loadu_ps
#undef _mm512_permute_ps
#undef _mm512_shuffle_f32x4
#undef _mm512_srai_epi32
#define _mm512_cvtepi32_epi8(a) LANES(__m128i, int8_t, (int8_t)LANE(a, int32_t, i_))
#define _mm512_cvtepi32_ps(a) LANES(__m512, float, (float)LANE(a, int32_t, i_))
#define _mm512_cvtepi8_epi32(a) LANES(__m512i, int32_t, LANE(a, int8_t, i_))
#define _mm512_cvtepu16_epi32(a) LANES(__m512i, int32_t, LANE(a, uint16_t, i_))
#define _mm512_cvtepu32_ps(a) LANES(__m512, float, (float)LANE(a, uint32_t, i_))
#define _mm512_cvtph_ps(a) LANES(__m512, float, (float)LANE(a, _Float16, i_))
#define _mm512_cvtepu8_epi32(a) LANES(__m512i, int32_t, LANE(a, uint8_t, i_))
#define _mm512_cvttps_epi32(a) LANES(__m512i, int32_t, (int32_t)LANE(a, float, i_))
#define _mm512_kand(a, b) (__mmask16)((a) & (b))
#define _mm512_knot(a) (__mmask16)(~(a))
#define _mm512_kor(a, b) (__mmask16)((a) | (b))
#define _mm512_kxor(a, b) (__mmask16)((a) ^ (b))
#define _mm512_mask_storeu_ps(to, mask, a) \
    for (int i_ = 0; i_ < 16; i_++) if ((mask) >> i_ & 1) (to)[i_] = LANE(a, float, i_)
#define _mm512_maskz_loadu_ps(mask, from) LANES(__m512, float, (mask) >> i_ & 1 ? (from)[i_] : 0)
#define _mm512_permute_ps(a, order) LANES(__m512, float, LANE(a, float, i_ / 4 * 4 + ((order) >> i_ % 4 * 2 & 3)))
#define _mm512_shuffle_f32x4(a, b, order) \
    LANES(__m512, float, LANE((i_ < 8 ? a : b), float, ((order) >> i_ / 4 * 2 & 3) * 4 + i_ % 4))
#define _mm512_srai_epi32(a, count) LANES(__m512i, int32_t, LANE(a, int32_t, i_) >> (count))

#undef _mm512_dpbusd_epi32
#undef _mm512_madd_epi16
#undef _mm512_mask_cvtepi32_storeu_epi8
#undef _mm512_mask_storeu_epi32
#undef _mm512_maskz_loadu_epi32
#undef _mm512_maskz_loadu_epi8
#undef _mm512_srav_epi32
#define HALF(a, half) (int64_t)(int16_t)(LANE(a, int32_t, i_) >> (half))
#define _mm512_dpbusd_epi32(total, a, b) (__builtin_trap(), (void)(a), (void)(b), total)
#define _mm512_madd_epi16(a, b) LANES(__m512i, int32_t, (int32_t)(HALF(a, 0) * HALF(b, 0) + HALF(a, 16) * HALF(b, 16)))
#define _mm512_mask_cvtepi32_storeu_epi8(to, mask, a) \
    for (int i_ = 0; i_ < 16; i_++) if ((mask) >> i_ & 1) (to)[i_] = LANE(a, int32_t, i_)
#define _mm512_mask_storeu_epi32 _mm512_mask_cvtepi32_storeu_epi8
#define _mm512_maskz_loadu_epi32(mask, from) LANES(__m512i, int32_t, (mask) >> i_ & 1 ? (from)[i_] : 0)
#define _mm512_maskz_loadu_epi8(mask, from) LANES(__m512i, int8_t, (mask) >> i_ & 1 ? (from)[i_] : 0)
#define _mm512_srav_epi32(a, b) LANES(__m512i, int32_t, LANE(a, int32_t, i_) >> LANE(b, int32_t, i_))
