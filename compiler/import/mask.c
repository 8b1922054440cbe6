/* Attention masks. A model hides a score from its softmax by adding or selecting minus infinity,
 * or near enough, perhaps before it scales them, and no fixed-point format holds that beside the
 * scores. So the nodes that made the scores are taken apart again, into where the mask is and what
 * is left without it, and the hidden scores are put just far enough below the others. */
#include "compiler/import/value.h"

/* Masks in use are -10,000 and lower. */
static const double MASK_THRESHOLD = -9000;
/* How far under the rest of its row a score is as good as hidden. */
static const double HIDING_DEPTH = 24;
enum { MAX_SEARCH_DEPTH = 8 };

typedef struct {
    Value *rest;
    Value *hidden; /* 1 or 0 for each element, or NULL where nothing is */
} Scores;

/* The way from a node down to the softmax. */
typedef struct {
    int depth;
    /* What the node is multiplied by on that way. No factor counts as more than 1 in size, since a
     * large one would enlarge the scores too. */
    double gain;
} Path;

static Scores take_apart(Importer *importer, Node *node, Path path);

static Path deeper(Path path, double factor) {
    return (Path){path.depth + 1, path.gain * CLAMP(factor, -1, 1)};
}

static Value *zeros_like(const Value *value) {
    return value_fill(value->importer, &value->shape, ELEMENT_FLOAT, 0);
}

static Scores take_apart_constant(Value *whole, Path path) {
    Value *scaled = value_with(MAP_MUL, whole, path.gain);
    float least =
        value_reals(value_reduce(REDUCE_MIN, scaled, axis_range(0, whole->shape.rank)))[0];
    if (!(least < MASK_THRESHOLD))
        return (Scores){whole, NULL};
    Value *hidden = value_with(MAP_LESS, scaled, MASK_THRESHOLD);
    return (Scores){value_select(hidden, zeros_like(whole), whole), hidden};
}

/* Either zeros and ones times the mask's number, or scores that were masked and then scaled. */
static Scores take_apart_product(Value *whole, const Node *node, Path path) {
    Importer *importer = whole->importer;
    bool divides = node->function == MAP_DIV;
    for (int side = divides; side < 2; side++) {
        float number;
        if (!node_is_uniform(node->inputs[side], &number))
            continue;
        Node *other = node->inputs[1 - side];
        double factor = divides ? 1.0 / number : number;
        if (other->integral && path.gain * factor < MASK_THRESHOLD)
            return (Scores){zeros_like(whole),
                            value_cast(value_new(importer, other, ELEMENT_FLOAT), ELEMENT_BOOL)};
        Scores unscaled = take_apart(importer, other, deeper(path, factor));
        if (unscaled.hidden)
            return (Scores){value_with(MAP_MUL, unscaled.rest, factor), unscaled.hidden};
    }
    return (Scores){whole, NULL};
}

static Scores take_apart_sum_or_choice(Value *whole, const Node *node, Path path) {
    Importer *importer = whole->importer;
    Scores x = take_apart(importer, node->inputs[node->input_count - 2], deeper(path, 1));
    Scores y = take_apart(importer, node->inputs[node->input_count - 1],
                          deeper(path, node->function == MAP_SUB ? -1 : 1));
    if (!x.hidden && !y.hidden)
        return (Scores){whole, NULL};
    if (node->function != MAP_SELECT) {
        Value *either = x.hidden ? x.hidden : y.hidden;
        return (Scores){value_binary(node->function, x.rest, y.rest),
                        x.hidden && y.hidden ? value_binary(MAP_MAX, x.hidden, y.hidden) : either};
    }
    Value *condition = value_new(importer, node->inputs[0], ELEMENT_BOOL);
    return (Scores){value_select(condition, x.rest, y.rest),
                    value_select(condition, x.hidden ? x.hidden : zeros_like(whole),
                                 y.hidden ? y.hidden : zeros_like(whole))};
}

static Scores take_apart(Importer *importer, Node *node, Path path) {
    Value *whole = value_new(importer, node, ELEMENT_FLOAT);
    if (node->operation == OP_CONSTANT)
        return take_apart_constant(whole, path);
    if (node->operation == OP_VIEW && path.depth <= MAX_SEARCH_DEPTH) {
        Scores base = take_apart(importer, node->inputs[0], deeper(path, 1));
        if (base.hidden)
            return (Scores){value_view(base.rest, &node->shape, &node->view),
                            value_view(base.hidden, &node->shape, &node->view)};
    } else if (node->operation == OP_MAP && path.depth < MAX_SEARCH_DEPTH) {
        if (node->function == MAP_MUL || node->function == MAP_DIV)
            return take_apart_product(whole, node, path);
        if (node->function == MAP_ADD || node->function == MAP_SUB || node->function == MAP_SELECT)
            return take_apart_sum_or_choice(whole, node, path);
    }
    return (Scores){whole, NULL};
}

/* A constant that lowers a whole row is an offset, not a mask. */
static bool hides_a_whole_row(const Value *hidden, unsigned axes) {
    if (!value_is_constant(hidden))
        return false;
    Value *rows = value_reduce(REDUCE_MIN, hidden, axes);
    return value_reals(value_reduce(REDUCE_MAX, rows, axis_range(0, rows->shape.rank)))[0] != 0;
}

Value *value_soften_mask(Value *x, unsigned axes) {
    if (value_is_constant(x))
        return x;
    Scores scores = take_apart(x->importer, value_node(x), (Path){.gain = 1});
    if (!scores.hidden || hides_a_whole_row(scores.hidden, axes))
        return x;
    Value *least = value_reduce(REDUCE_MIN, scores.rest, axes);
    return value_select(scores.hidden, value_with(MAP_SUB, least, HIDING_DEPTH), scores.rest);
}
