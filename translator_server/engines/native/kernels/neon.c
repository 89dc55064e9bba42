/* The kernels for 64-bit ARM CPUs with the dot product, such as Graviton 2 and Apple's. */

#include "network.h"

#ifdef __aarch64__
#include <arm_neon.h>
#ifdef __linux__
#include <sys/auxv.h>
#endif

#if defined(__ARM_FEATURE_DOTPROD)
#define TARGET
#elif defined(__clang__)
#define TARGET __attribute__((target("dotprod")))
#else
#define TARGET __attribute__((target("arch=armv8.2-a+dotprod")))
#endif
#define VECTOR_BYTES 16
#define TILE_ROWS 6
#define TILE_COLUMNS PANEL

INLINE void multiply_tile(Size rows, Factors in, int32_t tile[][TILE_COLUMNS]) {
    int32x4_t totals[TILE_ROWS][4];
    UNROLLED(row, rows) UNROLLED(part, 4) totals[row][part] = vdupq_n_s32(0);
    for (Size i = 0; i < in.inputs; i += QUAD) {
        __builtin_prefetch(in.later + i * PANEL, 0, 2);
        int8x16_t loaded[4];
        UNROLLED(part, 4) loaded[part] = vld1q_s8(in.weights + i * PANEL + part * 16);
        UNROLLED(row, rows) {
            /* ARM multiplies signed bytes, so the input is lowered again, and needs no offsets. */
            uint32_t lowered = (uint32_t)quad_at(in.bytes + row * in.inputs + i) ^ 0x80808080;
            uint32x4_t quad = vdupq_n_u32(lowered);
            /* Before version 16, Clang has the intrinsic only if the whole build may use it. */
            UNROLLED(part, 4)
                __asm__("sdot %0.4s, %1.16b, %2.16b"
                        : "+w"(totals[row][part]) : "w"(loaded[part]), "w"(quad));
        }
    }
    UNROLLED(row, rows) UNROLLED(part, 4) vst1q_s32(&tile[row][part * 4], totals[row][part]);
}

#include "forward.h"

static bool is_supported(void) {
#if defined(__ARM_FEATURE_DOTPROD)
    return true;
#elif defined(__linux__)
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
#else
    return false;
#endif
}

const Kernels neon_kernels = {"neon", is_supported, encode, step};
#endif
