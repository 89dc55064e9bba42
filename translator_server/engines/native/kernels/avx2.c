/* The kernels for x86 CPUs with AVX2. */

#include "network.h"

#ifdef __x86_64__
#include <immintrin.h>

#define TARGET __attribute__((target("avx2")))
#define VECTOR_BYTES 32
#define TILE_ROWS 4
#define TILE_COLUMNS PANEL

INLINE void multiply_tile(Size rows, Factors in, int32_t tile[][TILE_COLUMNS]) {
    __m256i totals[TILE_ROWS][2];
    UNROLLED(row, rows) UNROLLED(half, 2)
        totals[row][half] = _mm256_loadu_si256((const __m256i *)in.offsets + half);
    for (Size i = 0; i < in.inputs; i += QUAD) {
        __builtin_prefetch(in.later + i * PANEL, 0, 2);
        __m256i weights[2];
        UNROLLED(half, 2)
            weights[half] = _mm256_loadu_si256((const __m256i *)(in.weights + i * PANEL) + half);
        UNROLLED(row, rows) {
            __m256i quad = _mm256_set1_epi32(quad_at(in.bytes + row * in.inputs + i));
            UNROLLED(half, 2) {
                __m256i pairs = _mm256_maddubs_epi16(quad, weights[half]);
                __m256i sums = _mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
                totals[row][half] = _mm256_add_epi32(totals[row][half], sums);
            }
        }
    }
    UNROLLED(row, rows) UNROLLED(half, 2)
        _mm256_storeu_si256((__m256i *)tile[row] + half, totals[row][half]);
}

#include "forward.h"

static bool is_supported(void) { return __builtin_cpu_supports("avx2"); }

const Kernels avx2_kernels = {"avx2", is_supported, encode, step};
#endif
