/* Operators that select boxes. Their outputs have a fixed size, with zeros behind those found, and
 * one more output counts them. */
#include "compiler/import/detection.h"
#include "compiler/import/index.h"
#include "compiler/import/reduce.h"
#include "compiler/import/tflite/rewrite.h"

#include <math.h>

/* The first `count` of a list's rows, and then zeros, `size` in all. */
static Value *first_rows(const Value *rows, const Value *count, int64_t size) {
    Importer *importer = rows->importer;
    int64_t after[GPNPU_MAX_RANK] = {size - rows->shape.extents[0]};
    Value *meant =
        value_binary(MAP_LESS, value_ramp(importer, 0, rows->shape.rank, size, 1), count);
    return value_select(meant, value_pad(rows, (int64_t[GPNPU_MAX_RANK]){0}, after, 0),
                        value_scalar(importer, rows->type, 0));
}

/* These suppress at the threshold itself, so at 0 the best box suppresses all others. */
static Value *rewrite_suppression(Call *call) {
    bool gives_scores = call->row->variant;
    if (gives_scores && call_input_real(call, 5) != 0)
        CALL_UNSUPPORTED(call, "soft suppression is not supported");
    int64_t size = call_bounded(call, "the number of boxes", call_input_integer(call, 2), 0);
    float overlap = call_input_real(call, 3);
    Value *scores = call_input_of_rank(call, 1, 1, 1);
    Selection found = call_suppress(
        call, value_unsqueeze(call_input(call, 0), 0),
        value_reshape(scores, SHAPE(1, value_elements(scores), 1)), NULL,
        (Suppression){overlap > 0 ? size : 1, nextafterf(overlap, 0), call_input_real(call, 4)});
    if (gives_scores)
        call_set_output(call, 1,
                        first_rows(value_gather(scores, 0, found.positions), found.count, size));
    call_set_output(call, 1 + gives_scores, found.count);
    return first_rows(found.positions, found.count, size);
}

static Value *pair_of(const Value *rows, int64_t first) {
    return value_slice(rows, 1, first, 2, 1);
}

static Value *scaled_pair(const Call *call, const Value *codes, int64_t first, const char *of_rows,
                          const char *of_columns) {
    float gains[] = {1 / call_real(call, of_rows, 0), 1 / call_real(call, of_columns, 0)};
    return value_multiply(pair_of(codes, first), value_from_reals(call->importer, SHAPE(2), gains));
}

/* [boxes, 4]. A code moves its anchor's centre in units of its size, and scales that by a power. */
static Value *decode_boxes(const Call *call) {
    Value *codes = call_input_of_rank(call, 0, 3, 3), *anchors = call_input_of_rank(call, 2, 2, 2);
    if (codes->shape.extents[0] != 1 || codes->shape.extents[2] < 4 ||
        anchors->shape.extents[1] != 4)
        CALL_INVALID(call, "it needs a batch of 1, and four numbers for each box and anchor");
    codes = value_pick(codes, 0, 0);
    Value *sizes = pair_of(anchors, 2);
    Value *moves = value_multiply(scaled_pair(call, codes, 0, "y_scale", "x_scale"), sizes);
    Value *centres = value_add(moves, pair_of(anchors, 0));
    Value *growth = value_unary(MAP_EXP, scaled_pair(call, codes, 2, "h_scale", "w_scale"));
    return value_corners(centres, value_multiply(growth, value_with(MAP_MUL, sizes, 0.5)));
}

/* Lists with an entry for each reported class of the `count` boxes. */
typedef struct {
    Value *boxes, *classes, *scores, *count;
} Detections;

static Selection suppress_rows(const Call *call, const Value *boxes, const Value *scores,
                               const Value *live, Suppression limits) {
    return call_suppress(call, value_unsqueeze(boxes, 0), value_unsqueeze(scores, 0), live, limits);
}

/* Each box stands for its best class, and is reported once for each of its `ranks` best. */
static Detections detect_by_best_class(const Call *call, const Value *boxes, const Value *scores,
                                       Suppression limits, int64_t ranks) {
    Selection found =
        suppress_rows(call, boxes, value_reduce(REDUCE_MAX, scores, 1U << 1), NULL, limits);
    Value *rows = value_gather(scores, 0, found.positions);
    Value *classes = value_top_indices(rows, ranks);
    Value *places = value_broadcast(value_unsqueeze(found.positions, 1), &classes->shape);
    Detections detections = {.classes = value_merge_leading(classes, 2), .count = found.count};
    detections.boxes = value_gather(boxes, 0, value_merge_leading(places, 2));
    detections.scores = value_merge_leading(value_index_elements(rows, 1, classes), 2);
    return detections;
}

/* Each class is suppressed apart. What is left is sorted by a suppression that removes nothing. */
static Detections detect_by_each_class(const Call *call, const Value *boxes, const Value *scores,
                                       Suppression limits) {
    int64_t most = limits.most;
    double class_count = (double)scores->shape.extents[1];
    limits.most = MIN(most, call_integer(call, "detections_per_class", 100));
    Selection found = suppress_rows(call, boxes, scores, NULL, limits);
    int64_t bound = value_elements(found.positions);
    Value *own_scores = value_gather(value_merge_leading(scores, 2), 0, found.positions);
    Value *meant = value_binary(MAP_LESS, value_count_up(call->importer, bound), found.count);
    Selection best =
        suppress_rows(call, value_fill(call->importer, SHAPE(bound, 4), ELEMENT_FLOAT, 0),
                      value_unsqueeze(own_scores, 1), meant, (Suppression){most, 1, -INFINITY});
    Value *positions = value_gather(found.positions, 0, best.positions);
    Detections detections = {.count = best.count};
    detections.boxes = value_gather(boxes, 0, value_with(MAP_QUOTIENT, positions, class_count));
    detections.classes = value_with(MAP_REMAINDER, positions, class_count);
    detections.scores = value_gather(own_scores, 0, best.positions);
    return detections;
}

/* A further class in front is the background. A score at the threshold counts. */
static Value *rewrite_post_processing(Call *call) {
    int64_t classes = call_bounded(call, "num_classes", call_integer(call, "num_classes", 0), 1);
    int64_t most = call_bounded(call, "max_detections", call_integer(call, "max_detections", 0), 1);
    int64_t ranks = call_bounded(call, "max_classes_per_detection",
                                 call_integer(call, "max_classes_per_detection", 0), 1);
    Value *boxes = decode_boxes(call), *scores = call_input_of_rank(call, 1, 3, 3);
    int64_t first = scores->shape.extents[2] - classes;
    if (scores->shape.extents[0] != 1 || first < 0 || first > 1)
        CALL_INVALID(call, "it needs a score for each class, and perhaps one for the background");
    scores = value_slice(value_pick(scores, 0, 0), 1, first, classes, 1);
    Suppression limits = {most, call_real(call, "nms_iou_threshold", 0),
                          nextafterf(call_real(call, "nms_score_threshold", 0), -INFINITY)};
    bool is_regular = call_integer(call, "use_regular_nms", 0);
    if (!is_regular && ranks > classes)
        CALL_UNSUPPORTED(call, "it reports more classes for a box than there are");
    Detections found = is_regular ? detect_by_each_class(call, boxes, scores, limits)
                                  : detect_by_best_class(call, boxes, scores, limits, ranks);
    Value *rows = value_with(MAP_MUL, found.count, is_regular ? 1 : (double)ranks);
    int64_t size = call_bounded(call, "the number of detections", most * ranks, 1);
    Value *lists[] = {found.boxes, found.classes, found.scores};
    for (int index = 0; index < (int)G_N_ELEMENTS(lists); index++)
        call_set_output(call, index, value_unsqueeze(first_rows(lists[index], rows, size), 0));
    call_set_output(call, 3, value_unsqueeze(found.count, 0));
    return call->outputs[0];
}

const Operator tflite_detection_operators[] = {
    {"NON_MAX_SUPPRESSION_V4", rewrite_suppression, false, "", ""},
    {"NON_MAX_SUPPRESSION_V5", rewrite_suppression, true, "", "not soft"},
    {"custom TFLite_Detection_PostProcess", rewrite_post_processing, 0,
     "max_detections max_classes_per_detection detections_per_class use_regular_nms num_classes "
     "nms_score_threshold nms_iou_threshold y_scale x_scale h_scale w_scale",
     ""},
    {0},
};
