/* The array finds the few boxes that have any score worth a look, and OP_SUPPRESS does the rest. */
#include "compiler/import/detection.h"

#include "compiler/graph/suppression.h"

#include <math.h>

/* The comparison is not exact on the device, so it errs on the side of more boxes. */
static Value *find_live(const Value *scores, double floor) {
    Importer *importer = scores->importer;
    Value *peaks = value_pick(value_reduce(REDUCE_MAX, scores, 1U << 2), 2, 0);
    if (isinf(floor))
        return value_fill(importer, &peaks->shape, ELEMENT_BOOL, floor < 0);
    double lenient = floor - 1e-3 * (fabs(floor) + 0.1);
    return value_binary(MAP_LESS, value_scalar(importer, ELEMENT_FLOAT, lenient), peaks);
}

Selection call_suppress(const Call *call, const Value *boxes, const Value *scores,
                        const Value *live, Suppression limits) {
    Importer *importer = call->importer;
    const int64_t *extents = scores->shape.extents;
    if (!gpnpu_shape_equal(&boxes->shape, SHAPE(extents[0], extents[1], 4)))
        CALL_INVALID(call, "it needs four numbers for each box that has scores");
    if (!(limits.overlap >= 0 && limits.overlap <= 1) || isnan(limits.floor))
        CALL_INVALID(call, "its thresholds must be numbers, and that of the overlap from 0 to 1");
    if (value_elements(scores) > SUPPRESS_MAX_SCORES)
        CALL_UNSUPPORTED(call, "it has more than the limit of %d scores", SUPPRESS_MAX_SCORES);
    limits.most = CLAMP(limits.most, 0, extents[1]);
    int64_t bound = extents[0] * extents[2] * limits.most;
    if (bound == 0)
        return (Selection){value_fill(importer, SHAPE(0), ELEMENT_INT64, 0),
                           value_scalar(importer, ELEMENT_INT64, 0)};
    Value *hopeful = find_live(scores, limits.floor);
    Node *inputs[] = {value_node(boxes), value_node(scores), NULL};
    inputs[SUPPRESS_LIVE] = value_node(live ? value_binary(MAP_MIN, hopeful, live) : hopeful);
    Value *all =
        value_new(importer, graph_suppress(importer->graph, &limits, inputs), ELEMENT_INT64);
    Value *positions = value_slice(all, 0, 0, bound, 1);
    return (Selection){positions, value_pick(all, 0, bound)};
}

Value *value_corners(const Value *centres, const Value *halves) {
    Value *ends[] = {value_binary(MAP_SUB, centres, halves), NULL};
    ends[1] = value_add(centres, halves);
    return value_concat(centres->shape.rank - 1, 2, ends);
}
