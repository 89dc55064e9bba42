/* The arithmetic of a Firefox model: its encoder, and one step of its decoder.
 *
 * Each kind of CPU has a file that defines the following, and then includes this one:
 *
 *   TARGET                     the attribute that lets the compiler use that CPU's instructions
 *   VECTOR_BYTES               the size of its vectors
 *   TILE_ROWS, TILE_COLUMNS    how much of a product fits its registers
 *   multiply_tile              the integer product of up to TILE_ROWS rows and TILE_COLUMNS outputs
 *
 * The rest is plain loops, which the compiler turns into vector instructions.
 *
 * Before a product, each row of its input is rounded to bytes by the row's own peak. The integer
 * products are exact, and floats are always added in one order, without fused multiply-adds. So a
 * row's result depends neither on the rows beside it, nor on the kind of CPU.
 */

#include <math.h>

#define FUNCTION static TARGET
/* A loop that is unrolled too early is no longer recognised as one vector operation. */
#define EACH_LANE _Pragma("GCC unroll 1") for (Size lane = 0; lane < LANES; lane++)

#define NORM_EPSILON 1e-6f
/* Adding this rounds a small float to an integer, which then stands in the sum's lowest bits. */
#define ROUNDER 0x1.8p23f

typedef union { float value; uint32_t bits; } Float;

/* Returns e^x to within 4e-6 of its size, as 2^n * e^rest. The C library's is not vectorised. */
INLINE float exponential(float x) {
    /* Below this, the result's products would be subnormal, which some CPUs are slow at. */
    x = x < -60 ? -60 : x;
    x = x > 60 ? 60 : x;
    Float n = {x * 1.44269504f + ROUNDER};
    float rest = x - (n.value - ROUNDER) * 0.693147181f;
    float series = 1 / 6.f + rest * (1 / 24.f + rest * (1 / 120.f));
    series = 1 + rest * (1 + rest * (0.5f + rest * series));
    return series * (Float){.bits = (n.bits + 127) << 23}.value;
}

INLINE float sum_of_lanes(const float *lanes) {
    float half[8], quarter[4];
    for (Size i = 0; i < 8; i++) half[i] = lanes[i] + lanes[i + 8];
    for (Size i = 0; i < 4; i++) quarter[i] = half[i] + half[i + 4];
    return (quarter[0] + quarter[2]) + (quarter[1] + quarter[3]);
}

/* Maps a float's bits to an integer of the same order, and back. Their maximum is vectorised. */
INLINE uint32_t ordered(uint32_t bits) { return bits >> 31 ? bits ^ 0x7fffffff : bits; }

INLINE float largest(const float *x, Size count) {
    int32_t best = INT32_MIN;
    for (Size i = 0; i < count; i += LANES) EACH_LANE {
        int32_t rank = (int32_t)ordered((Float){x[i + lane]}.bits);
        best = rank > best ? rank : best;
    }
    return (Float){.bits = ordered((uint32_t)best)}.value;
}

/* Replaces each x by e^(x - peak), and returns their sum. */
INLINE float exponentiate(float *x, Size count, float peak) {
    float sums[LANES] = {0};
    for (Size i = 0; i < count; i += LANES) EACH_LANE {
        x[i + lane] = exponential(x[i + lane] - peak);
        sums[lane] += x[i + lane];
    }
    return sum_of_lanes(sums);
}

/* Rounds the rows of `x` to -127..127 and raises them by 128, for the products that follow. */
FUNCTION void quantize(const float *restrict x, Size rows, Size width, Work *work) {
    for (Size row = 0; row < rows; row++, x += width) {
        uint8_t *restrict bytes = work->bytes + row * width;
        uint32_t peak = (Float){1e-20f}.bits;
        for (Size i = 0; i < width; i++) {
            uint32_t magnitude = (Float){x[i]}.bits & 0x7fffffff;
            peak = magnitude > peak ? magnitude : peak;
        }
        float factor = 127 / (Float){.bits = peak}.value;
        for (Size i = 0; i < width; i++)
            bytes[i] = (uint8_t)(Float){x[i] * factor + (ROUNDER + 128)}.bits;
        work->steps[row] = 1 / factor;
    }
}

/* This has a copy of the kernel for each height. If it were inlined, it would lack registers. */
FUNCTION __attribute__((noinline)) void multiply_any_tile(Size height, const Factors *in,
                                                          int32_t tile[][TILE_COLUMNS]) {
    UNROLLED(last, TILE_ROWS) if (last + 1 == height) multiply_tile(last + 1, *in, tile);
}

/* Applies a layer to `rows` of the quantized input, from `first` on. No result is below `floor`. */
FUNCTION void multiply(const Linear *linear, const Work *work, Size first, Size rows, float floor,
                       float *restrict out) {
    Size inputs = linear->inputs, outputs = linear->outputs;
    /* The columns are the outer loop, so that their weights come from memory only once. */
    for (Size column = 0; column < outputs; column += TILE_COLUMNS) {
        const int8_t *weights = linear->weights + column * inputs;
        const float *restrict bias = linear->bias + column;
        const float *restrict steps = linear->steps + column;
        for (Size top = 0; top < rows; top += TILE_ROWS) {
            Size height = rows - top < TILE_ROWS ? rows - top : TILE_ROWS;
            /* The tiles of these columns take turns to fetch the panels of the next ones. */
            Size ahead = TILE_COLUMNS + top / TILE_ROWS * PANEL % TILE_COLUMNS;
            Factors in = {work->bytes + (first + top) * inputs, linear->offsets + column, weights,
                          weights + ahead * inputs, inputs};
            _Alignas(BLOCK) int32_t tile[TILE_ROWS][TILE_COLUMNS];
            multiply_any_tile(height, &in, tile);
            for (Size row = 0; row < height; row++) {
                float step = work->steps[first + top + row];
                for (Size i = 0; i < TILE_COLUMNS; i++) {
                    float y = (float)tile[row][i] * (step * steps[i]) + bias[i];
                    out[(top + row) * outputs + column + i] = y < floor ? floor : y;
                }
            }
        }
    }
}

INLINE void apply(const Linear *linear, const Work *work, Size rows, float *out) {
    multiply(linear, work, 0, rows, -INFINITY, out);
}

/* Sets x to norm(x + added). */
FUNCTION void add_and_norm(const Norm *norm, float *restrict x, const float *restrict added,
                           Size rows, Size width) {
    const float *restrict scale = norm->scale, *restrict bias = norm->bias;
    for (Size row = 0; row < rows; row++, x += width, added += width) {
        float sums[LANES] = {0}, squares[LANES] = {0};
        for (Size i = 0; i < width; i += LANES) EACH_LANE {
            x[i + lane] += added[i + lane];
            sums[lane] += x[i + lane];
        }
        float mean = sum_of_lanes(sums) / (float)width;
        for (Size i = 0; i < width; i += LANES) EACH_LANE {
            squares[lane] += (x[i + lane] - mean) * (x[i + lane] - mean);
        }
        float factor = 1 / sqrtf(sum_of_lanes(squares) / (float)width + NORM_EPSILON);
        for (Size i = 0; i < width; i++) x[i] = (x[i] - mean) * factor * scale[i] + bias[i];
    }
}

FUNCTION void embed(const Network *network, const Linear *table, Size token, Size position,
                    float *restrict x) {
    Size width = network->width;
    const int8_t *restrict bytes = table->weights + token * width;
    const float *restrict wave = network->positions + position * width;
    float step = table->steps[token] * sqrtf((float)width);
    for (Size i = 0; i < width; i++) x[i] = bytes[i] * step + wave[i];
}

/* LANES floats are this many of the CPU's vectors. A plain array would not stay in registers. */
#define PARTS (LANES * 4 / VECTOR_BYTES)
typedef float Vector __attribute__((vector_size(VECTOR_BYTES), aligned(4), may_alias));

/* For each head of a group, sums `count` rows of LANES floats, each times its weight. The rows are
 * `stride` apart, and a gap leads to the next head's data. The heads go side by side for speed. */
INLINE void mix(const float *weights, Size weights_gap, const float *rows, Size rows_gap,
                Size stride, Size count, const float *factors, float *out, Size out_gap) {
    Vector sums[HEAD_GROUP][PARTS] = {0};
    for (Size i = 0; i < count; i++, weights++, rows += stride) UNROLLED(head, HEAD_GROUP) {
        const Vector *row = (const Vector *)(rows + head * rows_gap);
        UNROLLED(part, PARTS) sums[head][part] += weights[head * weights_gap] * row[part];
    }
    UNROLLED(head, HEAD_GROUP) UNROLLED(part, PARTS)
        ((Vector *)(out + head * out_gap))[part] = sums[head][part] * factors[head];
}

/* Attends from one query to `length` tokens, in the group of heads whose channels begin at `start`.
 * `alignment` may ask for the shares of the group's first head. */
FUNCTION void attend(const Network *network, Size start, const float *query, const float *keys,
                     const float *values, Size length, float *shares, float *alignment,
                     float *out) {
    Size width = network->width, size = width / network->heads, room = ROUND_UP(length, LANES);
    float factors[HEAD_GROUP], mixed[HEAD_GROUP][LANES];
    UNROLLED(head, HEAD_GROUP) factors[head] = 1 / sqrtf((float)size);
    for (Size i = 0; i < room; i += LANES)
        mix(query + start, size, keys + start * room + i, size * room, room, size, factors,
            shares + i, room);
    for (Size head = 0; head < HEAD_GROUP; head++) {
        float *scores = shares + head * room, *last = scores + room - LANES;
        int32_t used = (int32_t)(length + LANES - room);
        EACH_LANE last[lane] = (int32_t)lane < used ? last[lane] : -INFINITY;
        factors[head] = 1 / exponentiate(scores, room, largest(scores, room));
    }
    for (Size i = 0; alignment && i < length; i++) alignment[i] = shares[i] * factors[0];
    for (Size i = 0; i < size; i += LANES) {
        /* This may read a little past a head, for which `values` has slack. That is not kept. */
        mix(shares, room, values + start + i, size, width, length, factors, *mixed, LANES);
        UNROLLED(head, HEAD_GROUP) {
            float *place = out + start + head * size + i;
            if (i + LANES <= size) memcpy(place, mixed[head], sizeof(mixed[head]));
            else memcpy(place, mixed[head], (size - i) * sizeof(float));
        }
    }
}

INLINE Size group_width(const Network *network) {
    return network->width / network->heads * HEAD_GROUP;
}

/* Makes the keys and values of `length` quantized tokens, laid out as in a `Source`. */
FUNCTION void remember(const Attention *block, Size length, Work *work, float *keys,
                       float *values) {
    Size width = block->key.outputs, room = ROUND_UP(length, LANES);
    const float *by_token = work->second;
    apply(&block->key, work, length, work->second);
    apply(&block->value, work, length, values);
    for (Size i = 0; i < width; i++) {
        memset(keys + (i + 1) * room - LANES, 0, LANES * sizeof(float));
        for (Size token = 0; token < length; token++)
            keys[i * room + token] = by_token[token * width + i];
    }
}

/* Finishes a layer, whose attention has left its mixed values in `work->second`. */
FUNCTION void finish_layer(const Layer *layer, Size rows, Size width, Work *work) {
    const FeedForward *block = &layer->feed_forward;
    quantize(work->second, rows, width, work);
    apply(&layer->attention.output, work, rows, work->first);
    add_and_norm(&layer->attention.norm, work->x, work->first, rows, width);

    quantize(work->x, rows, width, work);
    /* A floor of 0 is the ReLU. */
    multiply(&block->inner, work, 0, rows, 0, work->wide);
    quantize(work->wide, rows, block->inner.outputs, work);
    apply(&block->outer, work, rows, work->first);
    add_and_norm(&block->norm, work->x, work->first, rows, width);
}

/* Fills in the source's keys and values. */
FUNCTION void encode(const Network *network, Source *source, Work *work) {
    Size width = network->width, length = source->length, room = ROUND_UP(length, LANES);
    for (Size i = 0; i < length; i++)
        embed(network, &network->encoder.embeddings, source->ids[i], i, work->x + i * width);
    for (Size depth = 0; depth < network->encoder.depth; depth++) {
        const Layer *layer = &network->encoder.layers[depth];
        quantize(work->x, length, width, work);
        apply(&layer->attention.query, work, length, work->first);
        remember(&layer->attention, length, work, work->keys, work->third);
        /* The heads are the outer loop, so that their keys and values stay in the fastest cache. */
        for (Size start = 0; start < width; start += group_width(network))
            for (Size i = 0; i < length; i++)
                attend(network, start, work->first + i * width, work->keys, work->third, length,
                       work->shares, NULL, work->second + i * width);
        finish_layer(layer, length, width, work);
    }
    quantize(work->x, length, width, work);
    for (Size depth = 0; depth < network->decoder.depth; depth++)
        remember(&network->decoder.layers[depth].attention, length, work,
                 source->keys + depth * width * room, source->values + depth * length * width);
}

/* Updates one row's SSRU. Its output replaces `candidate`. */
FUNCTION void recur(float *restrict state, float *restrict candidate, const float *restrict forget,
                    Size width) {
    for (Size i = 0; i < width; i++) {
        state[i] = candidate[i] + (state[i] - candidate[i]) / (1 + exponential(-forget[i]));
        candidate[i] = state[i] < 0 ? 0 : state[i];
    }
}

/* Gives the row its best token, with that token's log-probability among the candidates. */
FUNCTION void choose(Row *row, float *logits) {
    const Candidates *candidates = row->source->candidates;
    Size count = candidates->count, room = ROUND_UP(count, LANES);
    float peak = largest(logits, room);
    /* Of equals, the first wins. The choice is a candidate even if no logit is a number. */
    Size best = 0;
    while (best < count - 1 && logits[best] < peak) best++;
    if (row->all_scores) memcpy(row->all_scores, logits, count * sizeof(float));
    float score = (float)-log(exponentiate(logits, room, peak));
    if (row->all_scores)
        for (Size i = 0; i < count; i++) row->all_scores[i] = row->all_scores[i] - peak + score;
    row->token = row->tokens[row->taken] = candidates->ids[best];
    row->scores[row->taken] = score;
    row->taken++;
    row->position++;
}

/* Advances each row by one token. */
FUNCTION void step(const Network *network, Row **rows, Size count, Work *work) {
    Size width = network->width;
    for (Size i = 0; i < count; i++)
        embed(network, &network->decoder.embeddings, rows[i]->token, rows[i]->position,
              work->x + i * width);
    for (Size depth = 0; depth < network->decoder.depth; depth++) {
        const Layer *layer = &network->decoder.layers[depth];
        quantize(work->x, count, width, work);
        apply(&layer->ssru.candidate, work, count, work->first);
        apply(&layer->ssru.forget, work, count, work->second);
        for (Size i = 0; i < count; i++)
            recur(rows[i]->state + depth * width, work->first + i * width, work->second + i * width,
                  width);
        add_and_norm(&layer->ssru.norm, work->x, work->first, count, width);

        quantize(work->x, count, width, work);
        apply(&layer->attention.query, work, count, work->first);
        for (Size i = 0; i < count; i++) {
            const Source *source = rows[i]->source;
            Size length = source->length, room = ROUND_UP(length, LANES);
            bool aligns = rows[i]->attention && depth == network->alignment_layer;
            for (Size start = 0; start < width; start += group_width(network))
                attend(network, start, work->first + i * width, source->keys + depth * width * room,
                       source->values + depth * length * width, length, work->shares,
                       aligns && !start ? rows[i]->attention + rows[i]->taken * length : NULL,
                       work->second + i * width);
        }
        finish_layer(layer, count, width, work);
    }
    quantize(work->x, count, width, work);
    /* Neighbours with the same candidates, such as the lanes of a beam, share one product. */
    for (Size first = 0, end = 0; first < count; first = end) {
        const Candidates *candidates = rows[first]->source->candidates;
        while (end < count && rows[end]->source->candidates == candidates) end++;
        multiply(&candidates->output, work, first, end - first, -INFINITY, work->wide);
        for (Size i = first; i < end; i++)
            choose(rows[i], work->wide + (i - first) * candidates->output.outputs);
    }
}
