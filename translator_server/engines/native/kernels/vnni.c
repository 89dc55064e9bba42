/* The kernels for x86 CPUs with AVX-512 VNNI, such as Zen 4 and Cascade Lake. */

#include "network.h"

#ifdef __x86_64__
#include <immintrin.h>

#define TARGET __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl,avx512vnni")))
#define VECTOR_BYTES 64
#define TILE_ROWS 6
#define TILE_PANELS 4
#define TILE_COLUMNS (TILE_PANELS * PANEL)

INLINE void multiply_tile(Size rows, Factors in, int32_t tile[][TILE_COLUMNS]) {
    __m512i totals[TILE_ROWS][TILE_PANELS];
    UNROLLED(row, rows) UNROLLED(panel, TILE_PANELS)
        totals[row][panel] = _mm512_loadu_si512(in.offsets + panel * PANEL);
    for (Size i = 0; i < in.inputs; i += QUAD) {
        __builtin_prefetch(in.later + i * PANEL, 0, 2);
        __m512i weights[TILE_PANELS];
        UNROLLED(panel, TILE_PANELS)
            weights[panel] = _mm512_loadu_si512(in.weights + (panel * in.inputs + i) * PANEL);
        UNROLLED(row, rows) {
            __m512i quad = _mm512_set1_epi32(quad_at(in.bytes + row * in.inputs + i));
            /* With the intrinsic, GCC copies each total to another register and back. */
            UNROLLED(panel, TILE_PANELS)
                __asm__("vpdpbusd %2, %1, %0"
                        : "+v"(totals[row][panel]) : "v"(quad), "v"(weights[panel]));
        }
    }
    UNROLLED(row, rows) UNROLLED(panel, TILE_PANELS)
        _mm512_storeu_si512(&tile[row][panel * PANEL], totals[row][panel]);
}

#include "forward.h"

static bool is_supported(void) {
    return __builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
}

const Kernels vnni_kernels = {"vnni", is_supported, encode, step};
#endif
