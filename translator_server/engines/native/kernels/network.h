/* What module.c, which checks all input, hands to the arithmetic in forward.h, which checks none.
 *
 * The names follow weights/transformer.py. A weight is a signed byte, times its output's step.
 *
 * The input of a product is bytes too. x86 needs those unsigned, so they are raised by 128, which
 * an offset for each output takes out again. AVX2 also adds two neighbouring products in 16 bits.
 * The writer keeps the sum of those two weights within 128, so that this is exact.
 */

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* Floats are processed in groups of this many, whatever the width of the CPU's vectors. */
#define LANES 16
/* Both sizes of a matrix are multiples of this, and so is the address of each array. */
#define BLOCK 64
/* A matrix is stored in panels of 16 outputs, as [outputs / 16][inputs / 4][16][4]. CPUs multiply
 * four neighbouring bytes in one go, so one load gives four weights for each of several outputs. */
#define PANEL 16
#define QUAD 4
/* Attention takes this many heads at once. */
#define HEAD_GROUP 4
#define MAX_LAYERS 32

#define ROUND_UP(count, multiple) (((count) + (multiple) - 1) / (multiple) * (multiple))

/* Sizes and indices have the width of a pointer, so that their products cannot overflow. */
typedef intptr_t Size;

typedef struct {
    /* These are in panels, except in embeddings and the output layer, which have plain rows. */
    const int8_t *weights;
    /* These three have a value for each output, or for each token. */
    const float *steps, *bias;
    const int32_t *offsets;
    Size inputs, outputs;
} Linear;
typedef struct { const float *scale, *bias; } Norm;
typedef struct { Linear query, key, value, output; Norm norm; } Attention;
typedef struct { Linear inner, outer; Norm norm; } FeedForward;
typedef struct { Linear candidate, forget; Norm norm; } Ssru;
/* An encoder's layer has no SSRU, and attends to itself. A decoder's attends to the source. */
typedef struct { Ssru ssru; Attention attention; FeedForward feed_forward; } Layer;
typedef struct { Linear embeddings; Layer layers[MAX_LAYERS]; Size tokens, depth, inner; } Stack;

/* The tokens that may be written, in rising order, and their part of the output layer. */
typedef struct { Size count; int32_t *ids; Linear output; } Candidates;

typedef struct {
    Size width, heads, max_positions, alignment_layer, end_token;
    const float *positions;
    Stack encoder, decoder;
    Linear output;
} Network;

/* One sentence to translate. */
typedef struct {
    Size length;
    int32_t *ids;
    /* By decoder layer: keys as [width][length, rounded up to LANES], values as [length][width]. */
    float *keys, *values;
    const Candidates *candidates;
} Source;

/* One output that is being written. */
typedef struct {
    const Source *source;
    /* The SSRUs' states, as [layers][width]. */
    float *state;
    /* The decoder's next input, and its position. */
    Size token, position;
    /* The row may take `steps`, and has `taken` some. Each leaves a token and its score here. */
    Size steps, taken;
    int32_t *tokens;
    float *scores;
    /* These may be NULL: [steps][source's length], and the last step's score of each candidate. */
    float *attention, *all_scores;
} Row;

/* Working memory for one call. Each array has a row for each token that is processed at once. */
typedef struct {
    /* The layers' input and output, and three results in between. */
    float *x, *first, *second, *third;
    /* The inside of a feed-forward block, or the logits. */
    float *wide;
    /* The input of the next product, rounded to bytes, and each row's step. */
    uint8_t *bytes;
    float *steps;
    /* These two have no such rows: one encoder layer's keys, and one query's shares by head. */
    float *keys, *shares;
} Work;

/* forward.h, as it is compiled for one kind of CPU. */
typedef struct {
    const char *name;
    bool (*is_supported)(void);
    void (*encode)(const Network *, Source *, Work *);
    void (*step)(const Network *, Row **, Size count, Work *);
} Kernels;

/* The rest is for the files that include forward.h. */

/* What one tile of a product is made from. */
typedef struct {
    /* The tile's rows of the input, as [rows][inputs], and its columns' offsets. */
    const uint8_t *bytes;
    const int32_t *offsets;
    /* Its first panel, and one to prefetch for a later tile. That may lie past the matrix. */
    const int8_t *weights, *later;
    Size inputs;
} Factors;

#define INLINE static inline __attribute__((always_inline)) TARGET
/* A short loop over registers, which have no index at run time. */
#define UNROLLED(i, count) _Pragma("GCC unroll 8") for (Size i = 0; i < (count); i++)

static inline int32_t quad_at(const void *bytes) {
    int32_t quad;
    memcpy(&quad, bytes, QUAD);
    return quad;
}
