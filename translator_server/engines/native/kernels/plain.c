/* The kernels for any CPU. They define the result that the others must give. */

#include "network.h"

#define TARGET
#define VECTOR_BYTES 16
#define TILE_ROWS 1
#define TILE_COLUMNS PANEL

INLINE void multiply_tile(Size rows, Factors in, int32_t tile[][TILE_COLUMNS]) {
    int32_t totals[PANEL] = {0};
    for (Size i = 0; i < in.inputs; i += QUAD)
        for (Size column = 0; column < PANEL; column++)
            for (Size k = 0; k < QUAD; k++) totals[column] += in.bytes[i + k] * in.weights[i * PANEL + column * QUAD + k];
    for (Size column = 0; column < PANEL; column++) tile[0][column] = totals[column];
}

#include "forward.h"

static bool is_supported(void) { return true; }

const Kernels plain_kernels = {"plain", is_supported, encode, step};
