/* The Python module. _kernels.pyi describes its functions.
 *
 * Every size, token and position is checked here, so forward.h stays within its arrays whatever
 * the arguments are. The weights are only ever used as numbers, so any bytes will do for them.
 */

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "network.h"

/* These bound all sizes, so that no integer product and no count of bytes can overflow. */
#define MAX_WIDTH 16384
#define MAX_TOKENS (1 << 18)
#define MAX_ROWS 4096

extern const Kernels vnni_kernels, avx2_kernels, neon_kernels, plain_kernels;

/* The fastest comes first. */
static const Kernels *const ALL_KERNELS[] = {
#if defined(__x86_64__)
    &vnni_kernels, &avx2_kernels,
#elif defined(__aarch64__)
    &neon_kernels,
#endif
    &plain_kernels, NULL};

typedef struct {
    Network network;
    const Kernels *kernels;
    Py_buffer file;
    /* The whole vocabulary, for a model without a shortlist. Otherwise its count is 0. */
    Candidates everything;
} Model;

typedef struct {
    Source source;
    Candidates own;
    /* The model's capsule, which this keeps alive. */
    PyObject *model;
    bool is_encoded;
} Sentence;

static void *refuse(const char *reason) {
    PyErr_SetString(PyExc_ValueError, reason);
    return NULL;
}

static bool within(Size value, Size least, Size most) { return least <= value && value <= most; }

/* Allocates `count` values of four bytes, with the slack that `attend` needs. Needs the GIL. */
static void *allocate(Size count) {
    void *memory;
    if (posix_memalign(&memory, BLOCK, (count + LANES) * 4) == 0) return memory;
    return PyErr_NoMemory();
}

/* Candidates */

/* Takes token ids that may repeat, or NULL for the whole vocabulary. `candidates->ids` becomes the
 * start of a block that also has room for what `gather` copies. */
static bool list_candidates(const Network *network, const char *ids, Size count,
                            Candidates *candidates) {
    uint64_t chosen[MAX_TOKENS / 64];
    Size words = ROUND_UP(network->decoder.tokens, 64) / 64, distinct = 0;
    memset(chosen, 0, words * sizeof(uint64_t));
    for (Size i = 0; i < count; i++) {
        Size id = ids ? quad_at(ids + i * 4) : i;
        if (!within(id, 0, network->decoder.tokens - 1)) return refuse("a candidate is no token");
        distinct += !(chosen[id / 64] >> id % 64 & 1);
        chosen[id / 64] |= UINT64_C(1) << id % 64;
    }
    if (!distinct) return refuse("there are no candidates");
    Size room = candidates->output.outputs = ROUND_UP(distinct, BLOCK);
    if (!(candidates->ids = allocate(4 * room + room * network->width / 4))) return false;
    for (Size i = 0; i < words; i++)
        for (uint64_t bits = chosen[i]; bits; bits &= bits - 1)
            candidates->ids[candidates->count++] = (int32_t)(i * 64 + __builtin_ctzll(bits));
    return true;
}

/* Copies the candidates' rows of the output layer into panels. The padding can never be chosen. */
static void gather(const Linear *whole, Candidates *candidates) {
    Size width = whole->inputs, count = candidates->count, room = candidates->output.outputs;
    int32_t *ids = candidates->ids, *offsets = ids + room;
    float *steps = (float *)(offsets + room), *bias = steps + room;
    int8_t *weights = (int8_t *)(bias + room);
    for (Size i = 0; i < room; i++) {
        /* The rows lie all over the table, so ask for a later one meanwhile. */
        for (Size k = 0; k < width && i + 8 < count; k += BLOCK)
            __builtin_prefetch(whole->weights + ids[i + 8] * width + k);
        Size id = i < count ? ids[i] : 0;
        const int8_t *row = whole->weights + id * width;
        int8_t *column = weights + i / PANEL * PANEL * width + i % PANEL * QUAD;
        for (Size k = 0; k < width; k += QUAD) memcpy(column + k * PANEL, row + k, QUAD);
        offsets[i] = whole->offsets[id];
        steps[i] = whole->steps[id];
        bias[i] = i < count ? whole->bias[id] : -INFINITY;
    }
    candidates->output = (Linear){weights, steps, bias, offsets, width, room};
}

/* The file of weights, in the order in which writer.py writes it */

/* Past the file's end, `used` goes on counting, and the arrays that are handed out are NULL. */
typedef struct { const char *data; int64_t size, used; } Reader;

static const void *take(Reader *reader, int64_t bytes) {
    int64_t start = reader->used;
    reader->used += ROUND_UP(bytes, BLOCK);
    return reader->used <= reader->size ? reader->data + start : NULL;
}

static Linear take_linear(Reader *reader, Size inputs, Size outputs) {
    Linear linear = {.inputs = inputs, .outputs = outputs};
    linear.weights = take(reader, (int64_t)inputs * outputs);
    linear.steps = take(reader, outputs * sizeof(float));
    linear.offsets = take(reader, outputs * sizeof(int32_t));
    linear.bias = take(reader, outputs * sizeof(float));
    return linear;
}

static Norm take_norm(Reader *reader, Size width) {
    const float *scale = take(reader, width * sizeof(float));
    return (Norm){scale, take(reader, width * sizeof(float))};
}

static void take_layers(Reader *reader, Stack *stack, Size width, bool is_decoder) {
    for (Layer *layer = stack->layers; layer < stack->layers + stack->depth; layer++) {
        if (is_decoder) {
            layer->ssru.candidate = take_linear(reader, width, width);
            layer->ssru.forget = take_linear(reader, width, width);
            layer->ssru.norm = take_norm(reader, width);
        }
        layer->attention.query = take_linear(reader, width, width);
        layer->attention.key = take_linear(reader, width, width);
        layer->attention.value = take_linear(reader, width, width);
        layer->attention.output = take_linear(reader, width, width);
        layer->attention.norm = take_norm(reader, width);
        layer->feed_forward.inner = take_linear(reader, width, stack->inner);
        layer->feed_forward.outer = take_linear(reader, stack->inner, width);
        layer->feed_forward.norm = take_norm(reader, width);
    }
}

static bool is_width(Size size) { return within(size, 1, MAX_WIDTH) && size % BLOCK == 0; }

static bool is_stack(const Stack *stack) {
    return within(stack->tokens, 1, MAX_TOKENS) && within(stack->depth, 1, MAX_LAYERS) &&
           is_width(stack->inner);
}

static bool read_network(Network *network, const Py_buffer *file, bool ties_source,
                         bool ties_output) {
    Size width = network->width;
    Stack *encoder = &network->encoder, *decoder = &network->decoder;
    if (!is_width(width) || !is_stack(encoder) || !is_stack(decoder) ||
        !within(network->heads, 1, width) || network->heads % HEAD_GROUP ||
        width % network->heads || !within(network->max_positions, 1, MAX_ROWS) ||
        !within(network->alignment_layer, 0, decoder->depth - 1) ||
        (ties_source && encoder->tokens > decoder->tokens))
        return refuse("the kernels do not run a model of this shape");
    if ((uintptr_t)file->buf % sizeof(float)) return refuse("the weights are not aligned");
    Reader reader = {file->buf, file->len, 0};
    network->positions = take(&reader, network->max_positions * width * sizeof(float));
    decoder->embeddings = network->output = take_linear(&reader, width, decoder->tokens);
    if (!ties_output) decoder->embeddings = take_linear(&reader, width, decoder->tokens);
    encoder->embeddings = decoder->embeddings;
    if (!ties_source) encoder->embeddings = take_linear(&reader, width, encoder->tokens);
    take_layers(&reader, encoder, width, false);
    take_layers(&reader, decoder, width, true);
    return reader.used == reader.size || refuse("the weights do not have the size of their shape");
}

/* open_model and new_sentence */

static void free_model(PyObject *capsule) {
    Model *model = PyCapsule_GetPointer(capsule, "model");
    PyBuffer_Release(&model->file);
    free(model->everything.ids);
    free(model);
}

static bool fill_model(Model *model, PyObject *args) {
    Network *network = &model->network;
    Stack *encoder = &network->encoder, *decoder = &network->decoder;
    const char *name;
    int ties_source, ties_output, has_shortlist;
    if (!PyArg_ParseTuple(args, "sy*(nnnnn(nnn)(nnn)pp)p", &name, &model->file, &network->width,
                          &network->heads, &network->max_positions, &network->alignment_layer,
                          &network->end_token, &encoder->tokens, &encoder->depth, &encoder->inner,
                          &decoder->tokens, &decoder->depth, &decoder->inner, &ties_source,
                          &ties_output, &has_shortlist))
        return false;
    for (const Kernels *const *each = ALL_KERNELS; *each; each++)
        if (!strcmp((*each)->name, name) && (*each)->is_supported()) model->kernels = *each;
    if (!model->kernels) return refuse("this CPU has no such kernels");
    if (!read_network(network, &model->file, ties_source, ties_output)) return false;
    if (has_shortlist) return true;
    if (!list_candidates(network, NULL, decoder->tokens, &model->everything)) return false;
    gather(&network->output, &model->everything);
    return true;
}

static PyObject *open_model(PyObject *module, PyObject *args) {
    Model *model = calloc(1, sizeof(Model));
    if (!model) return PyErr_NoMemory();
    PyObject *capsule = PyCapsule_New(model, "model", free_model);
    if (!capsule) free(model);
    else if (!fill_model(model, args)) Py_CLEAR(capsule);
    return capsule;
}

static void free_sentence(PyObject *capsule) {
    Sentence *sentence = PyCapsule_GetPointer(capsule, "sentence");
    free(sentence->source.ids);
    free(sentence->source.keys);
    free(sentence->source.values);
    free(sentence->own.ids);
    Py_XDECREF(sentence->model);
    free(sentence);
}

static bool fill_sentence(Sentence *sentence, PyObject *args) {
    PyObject *capsule, *ids;
    const char *candidates;
    Py_ssize_t bytes;
    if (!PyArg_ParseTuple(args, "OO!z#", &capsule, &PyList_Type, &ids, &candidates, &bytes))
        return false;
    Model *model = PyCapsule_GetPointer(capsule, "model");
    if (!model) return false;
    sentence->model = Py_NewRef(capsule);
    const Network *network = &model->network;
    Source *source = &sentence->source;
    Size length = source->length = PyList_Size(ids);
    if (!within(length, 1, network->max_positions)) return refuse("a source is empty or too long");
    source->ids = allocate(length);
    source->keys = allocate(network->decoder.depth * network->width * ROUND_UP(length, LANES));
    source->values = allocate(network->decoder.depth * length * network->width);
    if (PyErr_Occurred()) return false;
    for (Size i = 0; i < length; i++) {
        Size id = PyLong_AsSsize_t(PyList_GetItem(ids, i));
        if (!within(id, 0, network->encoder.tokens - 1))
            return refuse("a source token is outside the vocabulary");
        source->ids[i] = (int32_t)id;
    }
    source->candidates = candidates ? &sentence->own : &model->everything;
    if (candidates) return list_candidates(network, candidates, bytes / 4, &sentence->own);
    return model->everything.count || refuse("a model with a shortlist needs candidates");
}

static PyObject *new_sentence(PyObject *module, PyObject *args) {
    Sentence *sentence = calloc(1, sizeof(Sentence));
    if (!sentence) return PyErr_NoMemory();
    PyObject *capsule = PyCapsule_New(sentence, "sentence", free_sentence);
    if (!capsule) free(sentence);
    else if (!fill_sentence(sentence, args)) Py_CLEAR(capsule);
    return capsule;
}

/* decode */

/* A row, with what holds its memory during the call. */
typedef struct { Row row; Sentence *sentence; Py_buffer state, attention, all_scores; } Request;

/* Takes a writable array of exactly `count` floats. For None, this returns NULL. */
static float *floats_of(PyObject *array, Size count, Py_buffer *view) {
    if (array == Py_None || PyErr_Occurred() || PyObject_GetBuffer(array, view, PyBUF_WRITABLE))
        return NULL;
    bool fits = view->len == count * 4 && (uintptr_t)view->buf % 4 == 0;
    return fits ? view->buf : refuse("an array has the wrong size");
}

static bool read_request(PyObject *model, const Network *network, PyObject *fields,
                         Request *request) {
    Row *row = &request->row;
    PyObject *sentence, *state, *attention, *all_scores;
    if (!PyTuple_Check(fields)) return refuse("a row must be a tuple");
    if (!PyArg_ParseTuple(fields, "OOnnnOO", &sentence, &state, &row->token, &row->position,
                          &row->steps, &attention, &all_scores) ||
        !(request->sentence = PyCapsule_GetPointer(sentence, "sentence")))
        return false;
    if (request->sentence->model != model || state == Py_None ||
        !within(row->token, 0, network->decoder.tokens - 1) ||
        !within(row->position, 0, network->max_positions) ||
        !within(row->steps, 1, network->max_positions - row->position))
        return refuse("a row does not fit the model");
    row->source = &request->sentence->source;
    row->state = floats_of(state, network->decoder.depth * network->width, &request->state);
    row->attention = floats_of(attention, row->steps * row->source->length, &request->attention);
    row->all_scores = floats_of(all_scores, row->source->candidates->count, &request->all_scores);
    row->tokens = allocate(row->steps);
    row->scores = allocate(row->steps);
    return !PyErr_Occurred();
}

static void free_request(Request *request) {
    PyBuffer_Release(&request->state);
    PyBuffer_Release(&request->attention);
    PyBuffer_Release(&request->all_scores);
    free(request->row.tokens);
    free(request->row.scores);
}

static Size larger(Size a, Size b) { return a > b ? a : b; }

/* Cuts the work's arrays from one block, which starts at `work->x`. */
static bool allocate_work(const Network *network, const Request *requests, Size count, Work *work) {
    Size longest = 0, logits = 0;
    for (Size i = 0; i < count; i++) {
        longest = larger(longest, requests[i].row.source->length);
        logits = larger(logits, requests[i].row.source->candidates->output.outputs);
    }
    Size rows = ROUND_UP(larger(longest, count), LANES);
    Size widest = larger(network->width, larger(network->encoder.inner, network->decoder.inner));
    Size narrow = rows * network->width + LANES, wide = larger(rows * widest, count * logits);
    work->x = allocate(5 * narrow + wide + HEAD_GROUP * rows + rows + rows * widest / 4);
    if (!work->x) return false;
    work->first = work->x + narrow;
    work->second = work->first + narrow;
    work->third = work->second + narrow;
    work->keys = work->third + narrow;
    work->wide = work->keys + narrow;
    work->shares = work->wide + wide;
    work->steps = work->shares + HEAD_GROUP * rows;
    work->bytes = (uint8_t *)(work->steps + rows);
    return true;
}

/* This runs without the GIL. `active` has room for all the rows. */
static void run(const Model *model, Request *requests, Row **active, Size count, Work *work) {
    const Network *network = &model->network;
    for (Size i = 0; i < count; i++) {
        Sentence *sentence = requests[i].sentence;
        if (!sentence->is_encoded) {
            model->kernels->encode(network, &sentence->source, work);
            if (sentence->own.count) gather(&network->output, &sentence->own);
            sentence->is_encoded = true;
        }
        active[i] = &requests[i].row;
    }
    while (count) {
        model->kernels->step(network, active, count, work);
        Size kept = 0;
        for (Size i = 0; i < count; i++)
            if (active[i]->taken < active[i]->steps && active[i]->token != network->end_token)
                active[kept++] = active[i];
        count = kept;
    }
}

static PyObject *results_of(const Request *requests, Size count) {
    PyObject *results = PyList_New(count);
    for (Size i = 0; results && i < count; i++) {
        const Row *row = &requests[i].row;
        Py_ssize_t bytes = row->taken * 4;
        PyObject *result = Py_BuildValue("y#y#", row->tokens, bytes, row->scores, bytes);
        if (result) PyList_SET_ITEM(results, i, result);
        else Py_CLEAR(results);
    }
    return results;
}

static PyObject *decode(PyObject *module, PyObject *args) {
    /* The rows are a tuple of tuples, so no other thread can free their sentences meanwhile. */
    PyObject *capsule, *rows, *results = NULL;
    if (!PyArg_ParseTuple(args, "OO!", &capsule, &PyTuple_Type, &rows)) return NULL;
    const Model *model = PyCapsule_GetPointer(capsule, "model");
    if (!model) return NULL;
    Size count = PyTuple_Size(rows);
    if (!within(count, 1, MAX_ROWS)) return refuse("there are no rows, or too many");
    Request *requests = calloc(count, sizeof(Request));
    if (!requests) return PyErr_NoMemory();
    bool is_ready = true;
    for (Size i = 0; is_ready && i < count; i++)
        is_ready = read_request(capsule, &model->network, PyTuple_GetItem(rows, i), &requests[i]);
    Work work;
    if (is_ready && allocate_work(&model->network, requests, count, &work)) {
        Row *active[MAX_ROWS];
        Py_BEGIN_ALLOW_THREADS
        run(model, requests, active, count, &work);
        free(work.x);
        Py_END_ALLOW_THREADS
        results = results_of(requests, count);
    }
    for (Size i = 0; i < count; i++) free_request(&requests[i]);
    free(requests);
    return results;
}

static PyObject *supported(PyObject *module, PyObject *unused) {
    PyObject *names = PyList_New(0);
    for (const Kernels *const *each = ALL_KERNELS; names && *each; each++) {
        if (!(*each)->is_supported()) continue;
        PyObject *name = PyUnicode_FromString((*each)->name);
        if (!name || PyList_Append(names, name)) Py_CLEAR(names);
        Py_XDECREF(name);
    }
    return names;
}

static PyMethodDef FUNCTIONS[] = {
    {"supported", supported, METH_NOARGS, NULL},
    {"open_model", open_model, METH_VARARGS, NULL},
    {"new_sentence", new_sentence, METH_VARARGS, NULL},
    {"decode", decode, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef MODULE = {PyModuleDef_HEAD_INIT, .m_name = "_kernels", .m_methods = FUNCTIONS};

PyMODINIT_FUNC PyInit__kernels(void) { return PyModuleDef_Init(&MODULE); }
