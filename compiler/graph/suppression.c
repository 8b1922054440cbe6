/* Greedy non-maximum suppression, for each batch and class apart. */
#include "compiler/graph/suppression.h"

#include <math.h>

enum { CORNER_NUMBERS = 4 };

static double low_end(const double *box, int axis) {
    return MIN(box[axis], box[axis + 2]);
}

static double high_end(const double *box, int axis) {
    return MAX(box[axis], box[axis + 2]);
}

static BoxSize shared_size(const double *first, const double *second) {
    double sides[2];
    for (int axis = 0; axis < 2; axis++)
        sides[axis] = MIN(high_end(first, axis), high_end(second, axis)) -
                      MAX(low_end(first, axis), low_end(second, axis));
    return (BoxSize){sides[0], sides[1]};
}

static int compare_scores(const void *first, const void *second, void *scores) {
    int32_t one = *(const int32_t *)first, other = *(const int32_t *)second;
    const double *score = scores;
    return score[one] != score[other] ? (score[one] < score[other] ? 1 : -1) : one - other;
}

typedef struct {
    const Node *node;
    const double *boxes;
    int64_t classes;
    Overlaps *overlaps;
} Judge;

static bool is_suppressed(const Judge *judge, int32_t position, const int32_t *kept, int count) {
    const double *box = judge->boxes + position / judge->classes * CORNER_NUMBERS;
    for (int index = 0; index < count; index++) {
        const double *other = judge->boxes + kept[index] / judge->classes * CORNER_NUMBERS;
        BoxSize shared = shared_size(box, other);
        if (shared.height > 0 && shared.width > 0 &&
            judge->overlaps(judge->node, shared, shared_size(box, box), shared_size(other, other)))
            return true;
    }
    return false;
}

/* Returns how many of the candidates it has put in `kept`. */
static int keep_best(const Judge *judge, const GArray *candidates, int32_t *kept) {
    int count = 0;
    for (guint index = 0; index < candidates->len && count < judge->node->suppression.most; index++)
        if (!is_suppressed(judge, g_array_index(candidates, int32_t, index), kept, count))
            kept[count++] = g_array_index(candidates, int32_t, index);
    return count;
}

int32_t *suppression_select(const Node *node, const double *const *inputs, double floor,
                            Overlaps *overlaps) {
    const int64_t *extents = node->inputs[SUPPRESS_SCORES]->shape.extents;
    Judge judge = {node, inputs[SUPPRESS_BOXES], extents[2], overlaps};
    const double *scores = inputs[SUPPRESS_SCORES];
    int32_t *selected = g_new0(int32_t, node_elements(node)), count = 0;
    g_autoptr(GArray) candidates = g_array_new(false, false, sizeof(int32_t));
    for (int64_t group = 0; group < extents[0] * judge.classes; group++) {
        int64_t first = group / judge.classes * extents[1];
        g_array_set_size(candidates, 0);
        for (int64_t box = first; box < first + extents[1]; box++) {
            int32_t position = (int32_t)(box * judge.classes + group % judge.classes);
            if (inputs[SUPPRESS_LIVE][box] != 0 && scores[position] > floor)
                g_array_append_val(candidates, position);
        }
        g_array_sort_with_data(candidates, compare_scores, (void *)scores);
        count += keep_best(&judge, candidates, selected + count);
    }
    for (int64_t index = count; index < node_elements(node); index++)
        selected[index] = selected[0];
    selected[node_elements(node) - 1] = count;
    return selected;
}

static bool overlap_in_floats(const Node *node, BoxSize shared, BoxSize first, BoxSize second) {
    double both = shared.height * shared.width;
    double either = first.height * first.width + second.height * second.width - both;
    return (float)(both / either) > node->suppression.overlap;
}

void suppression_evaluate(const Node *node, const float *const *inputs, float *output) {
    double *numbers[SUPPRESS_INPUTS];
    for (int input = 0; input < SUPPRESS_INPUTS; input++) {
        numbers[input] = g_new0(double, node_elements(node->inputs[input]));
        for (int64_t index = node_elements(node->inputs[input]); index-- > 0;)
            numbers[input][index] = inputs[input][index];
    }
    g_autofree int32_t *selected = suppression_select(node, (const double *const *)numbers,
                                                      node->suppression.floor, overlap_in_floats);
    for (int64_t index = node_elements(node); index-- > 0;)
        output[index] = (float)selected[index];
    for (int input = 0; input < SUPPRESS_INPUTS; input++)
        g_free(numbers[input]);
}

const char *suppression_check(const Node *node) {
    const Suppression *limits = &node->suppression;
    const GpnpuShape *scores = &node->inputs[SUPPRESS_SCORES]->shape;
    const int64_t *extents = scores->extents;
    if (scores->rank != 3 || gpnpu_shape_elements(scores) > SUPPRESS_MAX_SCORES ||
        !gpnpu_shape_equal(&node->inputs[SUPPRESS_BOXES]->shape,
                           &(GpnpuShape){3, {extents[0], extents[1], CORNER_NUMBERS}}) ||
        !gpnpu_shape_equal(&node->inputs[SUPPRESS_LIVE]->shape,
                           &(GpnpuShape){2, {extents[0], extents[1]}}) ||
        !node->inputs[SUPPRESS_LIVE]->integral)
        return "it needs BxNx4 corners, up to 2^24 scores as BxNxC, and BxN whole numbers";
    if (limits->most < 1 || limits->most > extents[1] || isnan(limits->floor) ||
        !(limits->overlap >= 0 && limits->overlap <= 1))
        return "it keeps 1 to N boxes of a class, by an overlap from 0 to 1";
    if (node->shape.rank != 1 || node_elements(node) != extents[0] * extents[2] * limits->most + 1)
        return "it makes a position for each box that it may keep, and their count";
    const GpnpuFormat *format = &node->format;
    bool is_plain = format->type == GPNPU_I32 && format->scale == 1 && format->zero_point == 0;
    return is_plain || format->scale == 0 ? NULL : "its positions must be i32, with a scale of 1";
}
