/* The float arithmetic of the primitives that hold no dot products.
 *
 * Maps and reductions read their inputs through strides, a short run at a time, so that a broadcast
 * or a view of overlapping windows is never written out. */
#include "compiler/graph/evaluate.h"

#include "compiler/graph/functions.h"
#include "compiler/graph/suppression.h"
#include "compiler/graph/view.h"

#include <math.h>

enum { RUN_LENGTH = 512 };

/* Returns `count` consecutive values: where they lie if they are so already, else in `spare`. */
static const float *read_run(const float *first, int64_t stride, int64_t count, float *spare) {
    if (stride == 1)
        return first;
    for (int64_t i = 0; i < count; i++)
        spare[i] = first[i * stride];
    return spare;
}

/* Coalesces, and leaves at least one axis. Returns the last. */
static int innermost_axis(GpnpuShape *shape, View *views, int count) {
    view_coalesce(shape, views, count);
    if (shape->rank == 0)
        shape->extents[shape->rank++] = 1;
    return shape->rank - 1;
}

static void evaluate_map(const Node *node, const Strided *inputs, float *output) {
    GpnpuShape shape = node->shape;
    View views[MAP_MAX_ARITY] = {0};
    for (int i = 0; i < node->input_count; i++)
        views[i] = inputs[i].layout;
    int last = innermost_axis(&shape, views, node->input_count);
    float spare[MAP_MAX_ARITY][RUN_LENGTH];
    const float *runs[MAP_MAX_ARITY] = {0}, *repeated[MAP_MAX_ARITY] = {0};
    int64_t index[GPNPU_MAX_RANK] = {0};
    do {
        for (index[last] = 0; index[last] < shape.extents[last]; index[last] += RUN_LENGTH) {
            int64_t count = MIN(RUN_LENGTH, shape.extents[last] - index[last]);
            for (int i = 0; i < node->input_count; i++) {
                const float *first = inputs[i].data + view_locate(&views[i], shape.rank, index);
                if (first != repeated[i])
                    runs[i] = read_run(first, views[i].strides[last], count, spare[i]);
                repeated[i] = views[i].strides[last] == 0 ? first : NULL;
            }
            map_evaluate_run(node->function, runs, output, count);
            output += count;
        }
    } while (index_next(&shape, last, index));
}

/* Nothing is smaller than one step of the input's format, where that has one. */
static void settle_exponents_of_zero(const Node *node, float *output) {
    double step = node->inputs[0]->format.scale;
    for (int64_t i = node_elements(node) - 1; i >= 0 && step > 0; i--)
        output[i] = fmaxf(output[i], (float)map_evaluate(MAP_EXPONENT, step, 0, 0));
}

/* A run of results that are reduced side by side. */
typedef struct {
    Reduction reduction;
    int64_t count, seen;
    float *results;
    double totals[RUN_LENGTH]; /* the sums and products; for an argmax, the greatest so far */
} Reducer;

static void reducer_start(Reducer *reducer, float *results, int64_t count) {
    reducer->results = results;
    reducer->count = count;
    reducer->seen = 0;
    for (int64_t i = 0; i < count; i++)
        reducer->totals[i] = results[i] = reduction_identity(reducer->reduction);
}

static void reducer_take(Reducer *reducer, const float *values) {
    double *totals = reducer->totals;
    float *results = reducer->results;
    int64_t count = reducer->count;
    switch (reducer->reduction) {
    case REDUCE_SUM:
        for (int64_t i = 0; i < count; i++)
            results[i] = (float)(totals[i] += values[i]);
        break;
    case REDUCE_PRODUCT:
        for (int64_t i = 0; i < count; i++)
            results[i] = (float)(totals[i] *= values[i]);
        break;
    case REDUCE_ARGMAX:
        for (int64_t i = 0; i < count; i++)
            if (reducer->seen == 0 || values[i] > totals[i]) {
                totals[i] = values[i];
                results[i] = (float)reducer->seen;
            }
        break;
    default:
        map_evaluate_run(reduction_step(reducer->reduction), (const float *[]){results, values},
                         results, count);
    }
    reducer->seen++;
}

static void evaluate_reduce(const Node *node, const Strided *input, float *output) {
    GpnpuShape kept = node->shape, reduced = {0};
    View kept_view = input->layout, reduced_view = {0};
    const GpnpuShape *whole = &node->inputs[0]->shape;
    for (int axis = kept.rank; axis < whole->rank; axis++) {
        reduced_view.strides[reduced.rank] = input->layout.strides[axis];
        reduced.extents[reduced.rank++] = whole->extents[axis];
    }
    int last = innermost_axis(&kept, &kept_view, 1);
    view_coalesce(&reduced, &reduced_view, 1);
    /* Results that lie far apart are taken few at a time, to keep their lines in the cache. */
    int64_t stride = kept_view.strides[last], length = ABS(stride) < 16 ? RUN_LENGTH : 8;
    int64_t index[GPNPU_MAX_RANK] = {0}, place[GPNPU_MAX_RANK] = {0};
    Reducer reducer = {.reduction = node->reduction};
    float spare[RUN_LENGTH] = {0};
    do {
        for (index[last] = 0; index[last] < kept.extents[last]; index[last] += length) {
            const float *first = input->data + view_locate(&kept_view, kept.rank, index);
            reducer_start(&reducer, output, MIN(length, kept.extents[last] - index[last]));
            do {
                const float *run = first + view_locate(&reduced_view, reduced.rank, place);
                reducer_take(&reducer, read_run(run, stride, reducer.count, spare));
            } while (index_next(&reduced, reduced.rank, place));
            output += reducer.count;
        }
    } while (index_next(&kept, last, index));
}

static void evaluate_concat(const Node *node, const Strided *inputs, float *output) {
    View place = view_dense(&node->shape);
    for (int i = 0; i < node->input_count; i++) {
        const GpnpuShape *part = &node->inputs[i]->shape;
        view_copy(part, output, &place, inputs[i].data, &inputs[i].layout);
        place.offset += part->extents[node->axis] * place.strides[node->axis];
    }
}

static void evaluate_pad(const Node *node, const Strided *input, float *output) {
    const GpnpuShape *inner = &node->inputs[0]->shape;
    /* The borders of each axis are filled, and then left out of those of the next. */
    GpnpuShape rest = node->shape;
    View place = view_dense(&node->shape), repeat = {0};
    for (int axis = 0; axis < rest.rank; axis++) {
        int64_t before = node->padding.before[axis];
        rest.extents[axis] = before;
        view_copy(&rest, output, &place, &node->padding.value, &repeat);
        place.offset += before * place.strides[axis];
        View behind = place;
        behind.offset += inner->extents[axis] * place.strides[axis];
        rest.extents[axis] = node->shape.extents[axis] - before - inner->extents[axis];
        view_copy(&rest, output, &behind, &node->padding.value, &repeat);
        rest.extents[axis] = inner->extents[axis];
    }
    view_copy(inner, output, &place, input->data, &input->layout);
}

static void evaluate_gather(const Node *node, const Strided *inputs, float *output) {
    const int64_t *table = node->inputs[0]->shape.extents, *strides = inputs[0].layout.strides;
    const float *indices = inputs[1].data + inputs[1].layout.offset;
    for (int64_t i = 0, count = node_elements(node->inputs[1]); i < count; i++) {
        int64_t row = indices[i] > 0 ? (int64_t)fmin(rintf(indices[i]), (double)table[0] - 1) : 0;
        const float *values = inputs[0].data + inputs[0].layout.offset + row * strides[0];
        for (int64_t column = 0; column < table[1]; column++)
            *output++ = values[column * strides[1]];
    }
}

/* The quotient is rounded to a float first, as ONNX's is, so that ties fall alike. A NaN takes the
 * low end. */
static void evaluate_quantise(const Node *node, const Strided *input, float *output) {
    const GpnpuFormat format = node->format;
    const double low = (double)format.low - format.zero_point;
    const double high = (double)format.high - format.zero_point;
    const double rounder = 0x1.8p52; /* adding it leaves no fraction, with no branch */
    const float *values = input->data + input->layout.offset;
    for (int64_t i = 0, count = node_elements(node); i < count; i++) {
        double steps =
            format.type == GPNPU_I32 ? values[i] / format.scale : (float)(values[i] / format.scale);
        steps = MAX(steps, low);
        output[i] = (float)((MIN(steps, high) + rounder - rounder) * format.scale);
    }
}

static bool evaluate_custom(const Node *node, const Strided *inputs, float *output,
                            GError **error) {
    g_autofree const float **values = g_new(const float *, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        values[i] = inputs[i].data + inputs[i].layout.offset;
    memset(output, 0, (size_t)node_elements(node) * sizeof(float));
    return node->custom->evaluate(node, values, output, error);
}

static void evaluate_suppress(const Node *node, const Strided *inputs, float *output) {
    const float *values[SUPPRESS_INPUTS];
    for (int i = 0; i < SUPPRESS_INPUTS; i++)
        values[i] = inputs[i].data + inputs[i].layout.offset;
    suppression_evaluate(node, values, output);
}

bool evaluate_needs_dense(const Node *node, int input) {
    switch (node->operation) {
    case OP_MAP:
    case OP_REDUCE:
    case OP_CONCAT:
    case OP_PAD: return false;
    case OP_MATMUL:
    case OP_GATHER: return input == 1;
    default: return true;
    }
}

bool evaluate_node(const Node *node, const Strided *inputs, float *output, GError **error) {
    switch (node->operation) {
    case OP_CONCAT: evaluate_concat(node, inputs, output); break;
    case OP_PAD: evaluate_pad(node, inputs, output); break;
    case OP_MAP:
        evaluate_map(node, inputs, output);
        if (node->function == MAP_EXPONENT)
            settle_exponents_of_zero(node, output);
        break;
    case OP_REDUCE: evaluate_reduce(node, inputs, output); break;
    case OP_CONV:
    case OP_MATMUL: evaluate_product(node, inputs, output); break;
    case OP_GATHER: evaluate_gather(node, inputs, output); break;
    case OP_RECURRENT: evaluate_recurrent(node, inputs, output); break;
    case OP_SUPPRESS: evaluate_suppress(node, inputs, output); break;
    case OP_QUANTISE: evaluate_quantise(node, inputs, output); break;
    case OP_CUSTOM: return evaluate_custom(node, inputs, output, error);
    default: g_assert_not_reached();
    }
    return true;
}
