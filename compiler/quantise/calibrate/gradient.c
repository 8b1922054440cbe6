/* The backward sweep, and its rules for all but products and recurrent layers. Rounding passes the
 * gradient straight through. */
#include "compiler/quantise/calibrate/gradient.h"

#include "compiler/graph/functions.h"
#include "compiler/graph/reference.h"
#include "compiler/graph/view.h"
#include "compiler/quantise/nodes.h"

#include <math.h>
#include <string.h>

Probe *probe_new(const Graph *graph, const ProbeHooks *hooks) {
    guint count = graph->nodes->len;
    Probe *probe = g_new(Probe, 1);
    *probe = (Probe){graph,
                     *hooks,
                     moments_block_length(graph),
                     .values = g_new0(float *, count),
                     .gradients = g_new0(float *, count),
                     .findings = g_new0(WeightFindings, count)};
    return probe;
}

void probe_free(Probe *probe) {
    for (guint i = 0; i < probe->graph->nodes->len; i++) {
        g_free(probe->values[i]);
        g_clear_pointer(&probe->findings[i].moments, moments_free);
    }
    g_free((void *)probe->values);
    g_free((void *)probe->gradients);
    g_free(probe->findings);
    g_free(probe);
}

const float *probe_values(Probe *probe, const Node *node) {
    if (node->operation == OP_CONSTANT)
        return node->data;
    float **values = &probe->values[node->index];
    if (!*values) { /* a view, which is expanded only for its users' turn */
        View dense = view_dense(&node->shape);
        *values = g_new(float, node_elements(node));
        view_copy(&node->shape, *values, &dense, probe_values(probe, node->inputs[0]), &node->view);
    }
    return *values;
}

float *probe_gradient(Probe *probe, const Node *node) {
    float **gradient = &probe->gradients[node->index];
    if (!*gradient)
        *gradient = g_new0(float, node_elements(node));
    return *gradient;
}

void probe_weigh(Probe *probe, const Node *node, const float *weight_gradient) {
    int64_t columns = node_weight_columns(node);
    for (int64_t row = node_weight_rows(node); row-- > 0;) {
        const float *weights = node->inputs[1]->data + row * columns;
        const float *gradient = weight_gradient + row * columns;
        double peak = 0;
        double power = 0;
        for (int64_t k = 0; k < columns; k++) {
            peak = MAX(peak, fabsf(weights[k]));
            power += weights[k] == 0 ? 0 : (double)gradient[k] * gradient[k];
        }
        if (isfinite(power * peak))
            probe->findings[node->index].sensitivity += power * peak * peak;
    }
}

/* Like view_copy, but adds, so the target's elements may overlap. */
static void view_add(GpnpuShape shape, float *target, View target_view, const float *source,
                     View source_view) {
    View views[] = {target_view, source_view};
    view_coalesce(&shape, views, 2);
    int outer = MAX(shape.rank - 1, 0);
    int64_t length = shape.rank ? shape.extents[outer] : 1;
    int64_t index[GPNPU_MAX_RANK] = {0};
    do {
        float *to = target + view_locate(&views[0], outer, index);
        const float *from = source + view_locate(&views[1], outer, index);
        for (int64_t i = 0; i < length; i++)
            to[i * views[0].strides[outer]] += from[i * views[1].strides[outer]];
    } while (index_next(&shape, outer, index));
}

/* Each input of a concat or pad is a box within the node. */
static void gradient_of_boxes(Probe *probe, const Node *node) {
    View box = view_dense(&node->shape);
    if (node->operation == OP_PAD)
        box.offset = view_locate(&box, node->shape.rank, node->padding.before);
    for (int i = 0; i < node->input_count; i++) {
        const Node *input = node->inputs[i];
        view_add(input->shape, probe_gradient(probe, input), view_dense(&input->shape),
                 probe_gradient(probe, node), box);
        if (node->operation == OP_CONCAT)
            box.offset += input->shape.extents[node->axis] * box.strides[node->axis];
    }
}

static inline float unary_slope(MapFunction function, float x, float result) {
    switch (function) {
    case MAP_NEG: return -1;
    case MAP_ABS: return x < 0 ? -1 : 1;
    case MAP_SQRT: return 0.5F / result;
    case MAP_EXP: return result;
    case MAP_LOG: return 1 / x;
    case MAP_SIN: return cosf(x);
    case MAP_COS: return -sinf(x);
    case MAP_TANH: return 1 - result * result;
    case MAP_SIGMOID: return result * (1 - result);
    case MAP_ERF: return (float)M_2_SQRTPI * expf(-x * x);
    case MAP_SOFTPLUS: return 1 / (1 + expf(-x));
    default: return 1;
    }
}

/* The derivative by input `by`. */
static inline float slope(MapFunction function, int by, float x, float y, float result) {
    switch (function) {
    case MAP_SUB: return by ? -1 : 1;
    case MAP_MUL: return by ? x : y;
    case MAP_QUOTIENT:
    case MAP_DIV: return by ? -result / y : 1 / y;
    case MAP_MIN: return (float)(by ? y < x : x <= y);
    case MAP_MAX: return (float)(by ? y > x : x >= y);
    case MAP_POW: return by ? result * logf(x) : y * result / x;
    case MAP_REMAINDER: return by ? 0 : 1;
    case MAP_LDEXP: return by ? 0 : exp2f(y);
    case MAP_SELECT: return (float)(by == (x != 0 ? 1 : 2));
    default: return unary_slope(function, x, result);
    }
}

static void gradient_of_map(Probe *probe, const Node *node) {
    MapFunction function = node->operation == OP_MAP ? node->function : MAP_COPY;
    if (function == MAP_EXPONENT || function == MAP_LESS || function == MAP_EQUAL)
        return;
    const float *gradient = probe_gradient(probe, node);
    const float *result = probe_values(probe, node);
    bool linear = function == MAP_ADD || function == MAP_SUB;
    const float *x = linear ? result : probe_values(probe, node->inputs[0]);
    const float *y = linear || node->input_count != 2 ? x : probe_values(probe, node->inputs[1]);
    for (int by = 0; by < node->input_count; by++) {
        if (node_is_uniform(node->inputs[by], NULL))
            continue;
        float *target = probe_gradient(probe, node->inputs[by]);
        for (int64_t i = node_elements(node); i-- > 0;) {
            float term = gradient[i] * slope(function, by, x[i], y[i], result[i]);
            target[i] += isfinite(term) ? term : 0;
        }
    }
}

static void gradient_of_reduce(Probe *probe, const Node *node) {
    if (node->reduction == REDUCE_ARGMAX)
        return;
    const float *gradient = probe_gradient(probe, node);
    const float *result = probe_values(probe, node);
    const float *values = probe_values(probe, node->inputs[0]);
    float *target = probe_gradient(probe, node->inputs[0]);
    int64_t length = node_elements(node->inputs[0]) / node_elements(node);
    for (int64_t row = node_elements(node); row-- > 0;) {
        for (int64_t i = row * length; i < (row + 1) * length; i++) {
            if (node->reduction == REDUCE_SUM) {
                target[i] += gradient[row];
            } else if (node->reduction == REDUCE_PRODUCT) {
                target[i] += values[i] == 0 ? 0 : gradient[row] * result[row] / values[i];
            } else if (values[i] == result[row]) {
                target[i] += gradient[row];
                break;
            }
        }
    }
}

static void gradient_of_gather(Probe *probe, const Node *node) {
    const GpnpuShape *table = &node->inputs[0]->shape;
    const float *gradient = probe_gradient(probe, node);
    const float *indices = probe_values(probe, node->inputs[1]);
    float *target = probe_gradient(probe, node->inputs[0]);
    int64_t length = table->extents[1];
    for (int64_t i = node_elements(node->inputs[1]); i-- > 0;) {
        int64_t row = (int64_t)fmin(fmax(indices[i], 0), (double)table->extents[0] - 1);
        for (int64_t k = 0; k < length; k++)
            target[row * length + k] += gradient[i * length + k];
    }
}

static void propagate(Probe *probe, const Node *node) {
    switch (node->operation) {
    case OP_VIEW:
        view_add(node->shape, probe_gradient(probe, node->inputs[0]), node->view,
                 probe_gradient(probe, node), view_dense(&node->shape));
        break;
    case OP_CONCAT:
    case OP_PAD: gradient_of_boxes(probe, node); break;
    case OP_MAP:
    case OP_QUANTISE: gradient_of_map(probe, node); break;
    case OP_REDUCE: gradient_of_reduce(probe, node); break;
    case OP_CONV:
    case OP_MATMUL: gradient_of_product(probe, node); break;
    case OP_GATHER: gradient_of_gather(probe, node); break;
    case OP_CUSTOM: gradient_of_custom(probe, node); break;
    case OP_RECURRENT: gradient_of_recurrent(probe, node); break;
    default: break;
    }
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the hook's type lets it change the values */
static void keep_values(void *user, const Node *node, float *values) {
    Probe *probe = user;
    probe->values[node->index] = g_memdup2(values, (size_t)node_elements(node) * sizeof(float));
}

bool probe_run(Probe *probe, const GpnpuTensor *const *inputs, GError **error) {
    ReferenceHooks hooks = {.visit = keep_values, .user = probe};
    g_autoptr(GPtrArray) outputs = reference_run(probe->graph, inputs, &hooks, error);
    if (!outputs)
        return false;
    for (int index = (int)probe->graph->nodes->len; index-- > 0;) {
        const Node *node = graph_node(probe->graph, index);
        probe->hooks.start(probe->hooks.user, probe, node);
        if (probe->gradients[index] && node_elements(node) > 0) {
            propagate(probe, node);
            if (node->operation != OP_VIEW)
                probe->hooks.visit(probe->hooks.user, probe, node);
        }
        g_clear_pointer(&probe->values[index], g_free);
        g_clear_pointer(&probe->gradients[index], g_free);
    }
    return true;
}
