/* The kernels for any CPU. They define the result that the others must give. */

#include "network.h"

#define TARGET
#define VECTOR_BYTES 16
#define TILE_ROWS 1
#define TILE_COLUMNS PANEL

INLINE void multiply_tile(Size rows, Factors in, int32_t tile[][TILE_COLUMNS]) {
    for (Size column = 0; column < PANEL; column++) {
        int32_t total = 0;
        for (Size i = 0; i < in.inputs; i += QUAD)
            for (Size k = 0; k < QUAD; k++)
                total += (in.bytes[i + k] - 128) * in.weights[i * PANEL + column * QUAD + k];
        tile[0][column] = total;
    }
}

#include "forward.h"

static bool is_supported(void) { return true; }

const Kernels plain_kernels = {"plain", is_supported, encode, step};
