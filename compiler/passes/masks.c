/* A model hides a value by adding or selecting minus infinity, or near enough, perhaps before it
 * scales them all. No fixed-point format holds that beside the other values. So the nodes that made
 * such a tensor are taken apart again, into where the mask is and what is left without it, and the
 * tensor is made anew in the way that suits its reader:
 *
 * - for an exponential, the hidden values lie just far enough below the others;
 * - for a maximum or an output they are infinite, which is the end of any format. */
#include "compiler/passes/passes.h"

#include "compiler/graph/bounds.h"
#include "compiler/graph/functions.h"
#include "compiler/passes/rewrite.h"

/* Below this, adding a mask leaves a float enough bits to tell the hidden values apart, and 32 bits
 * can hold it beside the others. It may also be an ordinary number, such as a feature's mean. */
enum { VAST = 1 << 20 };
/* How far under the others a value is as good as hidden from an exponential. */
static const float HIDING_DEPTH = 24;
enum { MAX_SEARCH_DEPTH = 8 };

typedef struct {
    Node *rest;
    Node *hidden;    /* not 0 where an element is; NULL where none is */
    double mask;     /* about what the hidden elements hold */
    bool keeps_rest; /* they hold the mask plus `rest`, and not just the mask */
    bool varies;     /* they hold masks of several sizes */
} Masked;

/* The least size of a number that counts as a mask, where it is added and where it is selected. */
typedef struct {
    double added, selected;
} Reader;

/* No ordinary score is as low as a mask. An output gets back just the number that was selected. */
static const Reader SOFTMAX = {LEAST_MASK, LEAST_MASK}, OUTPUT = {1e8, LEAST_MASK},
                    OTHER = {VAST, VAST};

/* The way from a node down to the reader. */
typedef struct {
    Graph *graph;
    int depth;
    /* What the node is multiplied by on that way. No factor counts as more than 1 in size, since a
     * large one would enlarge the other values too. */
    double gain;
    Reader reader;
    bool selected; /* the node is a branch of a select, and so is not added */
} Path;

static Masked take_apart(Node *node, Path path);

static Masked unmasked(Node *node) {
    return (Masked){.rest = node};
}

static Path deeper(Path path, double factor) {
    path.depth++;
    path.gain *= CLAMP(factor, -1, 1);
    return path;
}

static bool hides(double value, Path path) {
    return value * path.gain <= -(path.selected ? path.reader.selected : path.reader.added);
}

static Node *select_number(Graph *graph, Node *condition, float number, Node *otherwise) {
    Node *chosen = graph_fill(graph, &otherwise->shape, number);
    return graph_map(graph, MAP_SELECT, condition, chosen, otherwise);
}

static Masked take_apart_constant(Node *node, Path path) {
    Masked masked = {0};
    g_autofree float *hidden = g_new0(float, node_elements(node));
    for (int64_t i = 0; i < node_elements(node); i++) {
        float value = node->data[i];
        hidden[i] = hides(value, path);
        if (hidden[i] == 0 && fabsf(value) > GREATEST_BESIDE_MASK)
            return unmasked(node);
        masked.varies |= hidden[i] != 0 && masked.mask != 0 && value != masked.mask;
        masked.mask = hidden[i] != 0 ? value : masked.mask;
    }
    /* One number that is added to everything is an offset. */
    if (masked.mask == 0 || (!path.selected && node_is_uniform(node, NULL)))
        return unmasked(node);
    masked.hidden = graph_constant(path.graph, &node->shape, hidden);
    masked.rest = select_number(path.graph, masked.hidden, 0, node);
    return masked;
}

/* The clamp lets the input's format end soon after the least mask. */
static Masked take_apart_input(Node *node, Path path) {
    Graph *graph = path.graph;
    if (node->mask >= 0 || !hides(node->mask, path))
        return unmasked(node);
    Node *clamped = graph_with_scalar(graph, MAP_MAX, node, -MASK_INPUT_REACH);
    Node *hidden = graph_with_scalar(graph, MAP_LESS, clamped, -LEAST_MASK);
    return (Masked){select_number(graph, hidden, 0, clamped), hidden, .mask = node->mask};
}

/* The one value other than 0 that a tensor of flags holds, 1 or -1; or 0 for any other tensor. Of
 * an input of whole numbers, nothing but its use as a mask says that it holds flags. */
static int flag_value(const Node *node) {
    node = node_base(node);
    float number = 0;
    if (node->operation != OP_MAP)
        return node->operation == OP_INPUT ? node->integral || node->mask == 1 : node->integral;
    if (node_is_map(node, MAP_SUB) && node_is_uniform(node->inputs[0], &number) && number == 1)
        return flag_value(node->inputs[1]) == 1;
    if (is_map_with_scalar(node, MAP_ADD, &number) && number == -1)
        return -(flag_value(node->inputs[0]) == 1);
    return node->integral && node->function != MAP_ADD && node->function != MAP_SUB &&
           node->function != MAP_NEG;
}

/* Either flags times the mask's number, or values that were masked and then scaled. */
static Masked take_apart_product(Node *node, Path path) {
    Node *other = node->inputs[0];
    float factor = 0;
    if (!node_is_uniform(node->inputs[1], &factor))
        return unmasked(node);
    path.selected = false;
    double mask = (double)factor * flag_value(other);
    if (hides(mask, path))
        return (Masked){graph_fill(path.graph, &node->shape, 0), other, .mask = mask};
    Masked inner = take_apart(other, deeper(path, factor));
    if (!inner.hidden)
        return unmasked(node);
    inner.rest = graph_with_scalar(path.graph, MAP_MUL, inner.rest, factor);
    inner.mask *= factor;
    return inner;
}

static Masked take_apart_sum(Node *node, Path path) {
    double sign = node->function == MAP_SUB ? -1 : 1;
    path.selected = false;
    Masked x = take_apart(node->inputs[0], deeper(path, 1));
    Masked y = take_apart(node->inputs[1], deeper(path, sign));
    if (!x.hidden && !y.hidden)
        return unmasked(node);
    Masked sum = {graph_binary(path.graph, node->function, x.rest, y.rest),
                  x.hidden ? x.hidden : y.hidden, x.hidden ? x.mask : sign * y.mask, true,
                  x.varies || y.varies};
    if (x.hidden && y.hidden)
        sum.hidden = graph_map(path.graph, MAP_SELECT, x.hidden, x.hidden, y.hidden);
    return sum;
}

static Masked take_apart_choice(Node *node, Path path) {
    Graph *graph = path.graph;
    Node *condition = node->inputs[0];
    Path branch = deeper(path, 1);
    branch.selected = true;
    Masked x = take_apart(node->inputs[1], branch), y = take_apart(node->inputs[2], branch);
    if (!x.hidden && !y.hidden)
        return unmasked(node);
    Node *none = graph_fill(graph, &node->shape, 0);
    Masked choice = x.hidden ? x : y;
    choice.varies = x.varies || y.varies || (x.hidden && y.hidden && x.mask != y.mask);
    choice.keeps_rest = x.keeps_rest || y.keeps_rest;
    choice.rest = graph_map(graph, MAP_SELECT, condition, x.rest, y.rest);
    choice.hidden = graph_map(graph, MAP_SELECT, condition, x.hidden ? x.hidden : none,
                              y.hidden ? y.hidden : none);
    return choice;
}

static Masked take_apart_view(Node *node, Path path) {
    Masked base = take_apart(node->inputs[0], deeper(path, 1));
    if (!base.hidden)
        return unmasked(node);
    base.rest = graph_view(path.graph, base.rest, &node->shape, &node->view);
    base.hidden = graph_view(path.graph, base.hidden, &node->shape, &node->view);
    return base;
}

static Masked take_apart(Node *node, Path path) {
    if (path.depth > MAX_SEARCH_DEPTH || node->pinned || node_elements(node) == 0)
        return unmasked(node);
    switch (node->operation) {
    case OP_INPUT: return take_apart_input(node, path);
    case OP_CONSTANT: return take_apart_constant(node, path);
    case OP_VIEW: return take_apart_view(node, path);
    case OP_MAP:
        if (node->function == MAP_ADD || node->function == MAP_SUB)
            return take_apart_sum(node, path);
        if (node->function == MAP_NEG) {
            Masked inner = take_apart(node->inputs[0], deeper(path, -1));
            inner.rest = graph_unary(path.graph, MAP_NEG, inner.rest);
            inner.mask = -inner.mask;
            return inner.hidden ? inner : unmasked(node);
        }
        if (node->function == MAP_SELECT)
            return take_apart_choice(node, path);
        return node->function == MAP_MUL ? take_apart_product(node, path) : unmasked(node);
    default: return unmasked(node);
    }
}

/* `side` is -1 for masks below the values and 1 for those above. Whole numbers are left exact. */
static Masked find_mask(Graph *graph, Node *node, int side, Reader reader) {
    graph_set_origin(graph, node->name, node->source);
    if (node->integral || node_is_constant(node))
        return unmasked(node);
    return take_apart(node, (Path){graph, .gain = -side, .reader = reader});
}

static Node *with_infinities(Graph *graph, Masked masked) {
    return select_number(graph, masked.hidden, copysignf(INFINITY, (float)masked.mask),
                         masked.rest);
}

static Node *extreme_of_all(Graph *graph, Reduction reduction, Node *node) {
    return graph_reduce(graph, reduction, node, node->shape.rank);
}

/* In a row that is hidden throughout, the values count again unless the mask has swallowed them. */
static Node *just_below_the_rest(Graph *graph, Masked masked) {
    Node *least =
        graph_with_scalar(graph, MAP_MIN, extreme_of_all(graph, REDUCE_MIN, masked.rest), 0);
    Node *lowered = graph_with_scalar(graph, MAP_ADD, least, -HIDING_DEPTH);
    if (masked.keeps_rest && fabs(masked.mask) < VAST) {
        Node *drop =
            graph_binary(graph, MAP_SUB, lowered, extreme_of_all(graph, REDUCE_MAX, masked.rest));
        lowered = graph_binary(graph, MAP_ADD, masked.rest, drop);
    }
    return graph_map(graph, MAP_SELECT, masked.hidden, lowered, masked.rest);
}

static void mask_output(Graph *graph, GraphOutput *output) {
    for (int side = -1; side <= 1 && output->mask == 0; side += 2) {
        Masked masked = find_mask(graph, output->node, side, OUTPUT);
        /* A mask that nothing is added to may be a product like any other. */
        bool is_product = node_is_map(node_base(output->node), MAP_MUL);
        if (!masked.hidden || masked.varies || is_product ||
            (masked.keeps_rest && fabs(masked.mask) < OUTPUT.added))
            continue;
        Node *node = with_infinities(graph, masked);
        take_over(graph, node, output->node);
        output->node = node;
        output->mask = (float)CLAMP(masked.mask, -FLT_MAX, FLT_MAX);
    }
}

/* The tensor whose maximum `node` takes from it, as a softmax does; or NULL. */
static Node *shifted_by_maximum(const Node *node) {
    if (!node_is_map(node, MAP_SUB))
        return NULL;
    const Node *maximum = node_base(node->inputs[1]);
    Node *scores = node_base(node->inputs[0]);
    bool is_maximum = maximum->operation == OP_REDUCE && maximum->reduction == REDUCE_MAX;
    return is_maximum && node_base(maximum->inputs[0]) == scores ? scores : NULL;
}

/* The scores are replaced for all their readers, since the maximum must be of what is shifted. */
static void mask_softmaxes(Graph *graph) {
    g_autoptr(GHashTable) heirs = g_hash_table_new(NULL, NULL);
    int count = (int)graph->nodes->len;
    for (int index = 0; index < count; index++) {
        Node *scores = shifted_by_maximum(graph_node(graph, index));
        if (!scores || g_hash_table_contains(heirs, scores))
            continue;
        Masked masked = find_mask(graph, scores, -1, SOFTMAX);
        if (masked.hidden)
            g_hash_table_insert(heirs, scores, just_below_the_rest(graph, masked));
    }
    g_autoptr(GArray) outputs = g_array_copy(graph->outputs);
    graph_replace_uses(graph, heirs, 0, count);
    memcpy(graph->outputs->data, outputs->data, outputs->len * sizeof(GraphOutput));
}

static void mask_reader(Graph *graph, Node *node) {
    bool compares = node->operation == OP_REDUCE && node->reduction >= REDUCE_MAX;
    if (!compares && !node_is_map(node, MAP_EXP) && !node_is_map(node, MAP_SIGMOID))
        return;
    int side = compares && node->reduction == REDUCE_MIN ? 1 : -1;
    Masked masked = find_mask(graph, node->inputs[0], side, OTHER);
    if (masked.hidden)
        node->inputs[0] =
            compares ? with_infinities(graph, masked) : just_below_the_rest(graph, masked);
}

/* Whether any node that a mask could come from has a number large enough for one. */
static bool may_have_masks(const Graph *graph) {
    GRAPH_EACH_NODE (node, graph) {
        for (int i = 0; node->operation == OP_MAP && i < node->input_count; i++) {
            const Node *base = node_base(node->inputs[i]);
            if (base->operation == OP_INPUT && base->mask < 0)
                return true;
            for (int64_t k = base->operation == OP_CONSTANT ? node_elements(base) : 0; k-- > 0;)
                if (fabsf(base->data[k]) >= LEAST_MASK)
                    return true;
        }
    }
    return false;
}

bool pass_masks(Graph *graph) {
    if (!may_have_masks(graph))
        return false;
    for (guint i = 0; i < graph->outputs->len; i++)
        mask_output(graph, &g_array_index(graph->outputs, GraphOutput, i));
    graph_tidy(graph);
    mask_softmaxes(graph);
    graph_tidy(graph);
    for (int index = 0, count = (int)graph->nodes->len; index < count; index++)
        mask_reader(graph, graph_node(graph, index));
    graph_set_origin(graph, NULL, NULL);
    graph_tidy(graph);
    pass_canonicalise(graph);
    return true;
}
