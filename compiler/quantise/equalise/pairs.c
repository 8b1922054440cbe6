/* Each term of the matmul's sums is a channel of one layer times a channel of the other. To raise
 * one by as much as the other is lowered changes nothing, so both get the geometric mean of their
 * peaks, and an outlier on either side is halved in bits. A layer may also hold channels for other
 * readers, in the same format; the paired ones are then scaled together to match those. */
#include "compiler/quantise/equalise/pairs.h"

#include "compiler/passes/reading.h"
#include "compiler/quantise/nodes.h"

#include <math.h>

static const double LEAST_BENEFIT = 1.5;
/* A channel may only have happened to be quiet, so none counts as less than this share of its
 * layer. */
static const double QUIETEST_SHARE = 0x1p-12;

typedef struct {
    Reading reading;
    Measures measures;
    bool *paired; /* by channel of the layer. Where both sides are of one layer, these two are
                     shared */
    Gains *gains;
    double peak; /* of the whole layer */
} Side;

static int64_t channel_of(const Side *side, int64_t term) {
    const View *view = &side->reading.view;
    int64_t length = last_extent(side->reading.base), depth = side->reading.shape.extents[2];
    return (view->offset + term / depth * view->strides[0] + term % depth * view->strides[2]) %
           length;
}

static bool find_side(const Plan *plan, Node *operand, Side *side) {
    side->reading = reading_of(operand);
    const Node *layer = side->reading.base;
    if (!node_is_product(layer) || !gains_come_free(layer, layer->shape.rank - 1) ||
        !plan_may_have_gains(plan, layer) || plan->gains[layer->index] ||
        !plan_measures(plan, layer, &side->measures))
        return false;
    side->peak = interval_peak(calibration_of(plan->calibration, layer)->range);
    return side->peak > 0 && (operand->shape.extents[1] == 1 ||
                              side->reading.view.strides[1] % last_extent(layer) == 0);
}

/* Returns false where a channel is in two terms. */
static bool mark_channels(const Side *side, int64_t terms) {
    for (int64_t term = 0; term < terms; term++) {
        bool *paired = &side->paired[channel_of(side, term)];
        if (*paired)
            return false;
        *paired = true;
    }
    return true;
}

static bool sees_paired_channels(const Side *side, Node *node) {
    if (node_base(node) != side->reading.base)
        return false;
    Reading reading = reading_of(node);
    int64_t index[GPNPU_MAX_RANK] = {0}, length = last_extent(side->reading.base);
    bool sees = reading.base != side->reading.base || node_elements(node) == 0;
    while (!sees) {
        sees = side->paired[view_locate(&reading.view, reading.shape.rank, index) % length];
        if (!index_next(&reading.shape, reading.shape.rank, index))
            break;
    }
    return sees;
}

static bool has_other_readers(const Graph *graph, const Side *side, const Node *matmul) {
    GRAPH_EACH_NODE (node, graph)
        for (int i = 0; i < node->input_count; i++)
            if (node != matmul && (node->operation != OP_VIEW || node->pinned) &&
                sees_paired_channels(side, node->inputs[i]))
                return true;
    for (guint i = 0; i < graph->outputs->len; i++)
        if (sees_paired_channels(side, g_array_index(graph->outputs, GraphOutput, i).node))
            return true;
    return false;
}

static double peak_of(const Side *side, int64_t channel) {
    return MAX(measures_peak(&side->measures, channel), QUIETEST_SHARE * side->peak);
}

/* What the paired channels may reach: the peak of the others, or else what the layer reached. */
static double room_of(const Side *side) {
    double room = 0;
    for (int64_t c = 0; c < side->measures.count; c++)
        room = side->paired[c] ? room : MAX(room, peak_of(side, c));
    return room > 0 ? room : side->peak;
}

/* Fills in the gains, and returns the one gain that they leave on the matmul's sums. */
static double balance(const Side sides[2], int64_t terms) {
    double greatest = 0;
    for (int64_t term = 0; term < terms; term++)
        greatest = MAX(greatest, peak_of(&sides[0], channel_of(&sides[0], term)) *
                                     peak_of(&sides[1], channel_of(&sides[1], term)));
    double left = 1;
    for (int own = 0; own < 2; own++) {
        const Side *side = &sides[own], *other = &sides[1 - own];
        double common = sqrt(greatest) / room_of(side);
        left *= common;
        for (int64_t term = 0; term < terms; term++)
            side->gains->values[channel_of(side, term)] =
                (float)(common * sqrt(peak_of(side, channel_of(side, term)) /
                                      peak_of(other, channel_of(other, term))));
    }
    return left;
}

/* Of the layer's rounding, but for a constant factor. `gains` may be NULL. */
static double noise_of(const Side *side, const Gains *gains) {
    double sensitivity = 0;
    for (int64_t c = 0; c < side->measures.count; c++)
        sensitivity += side->measures.sensitivities[c] * pow(gains_at(gains, c), 2);
    return sensitivity * pow(gains ? room_of(side) : side->peak, 2);
}

void plan_pair(Plan *plan, const Node *matmul) {
    Side sides[2];
    if (matmul->operation != OP_MATMUL ||
        !all_zero(matmul->product.bias, product_channels(matmul)) ||
        !find_side(plan, matmul->inputs[0], &sides[0]) ||
        !find_side(plan, matmul->inputs[1], &sides[1]))
        return;
    Node *first = sides[0].reading.base, *second = sides[1].reading.base;
    g_autofree bool *paired = g_new0(bool, last_extent(first) + last_extent(second));
    g_autofree Gains *first_gains = gains_new(first->shape.rank - 1, last_extent(first));
    g_autofree Gains *second_gains = gains_new(second->shape.rank - 1, last_extent(second));
    sides[0].paired = paired;
    sides[0].gains = first_gains;
    sides[1].paired = first == second ? paired : paired + last_extent(first);
    sides[1].gains = first == second ? first_gains : second_gains;

    int64_t terms = matmul->shape.extents[0] * last_extent(matmul->inputs[0]);
    if (!mark_channels(&sides[0], terms) || !mark_channels(&sides[1], terms))
        return;
    double left = balance(sides, terms);
    if (!(noise_of(&sides[0], NULL) + noise_of(&sides[1], NULL) >
          LEAST_BENEFIT *
              (noise_of(&sides[0], sides[0].gains) + noise_of(&sides[1], sides[1].gains))) ||
        has_other_readers(plan->graph, &sides[0], matmul) ||
        has_other_readers(plan->graph, &sides[1], matmul))
        return;
    plan->gains[second->index] = first == second ? NULL : g_steal_pointer(&second_gains);
    plan->gains[first->index] = g_steal_pointer(&first_gains);
    plan->paired[first->index] = plan->paired[second->index] = true;
    plan->pair_gains[matmul->index] = (float)left;
}
