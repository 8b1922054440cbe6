/* Fuses the maximum of several channels of a product (max-feature-map), or the sum of their squares
 * (a power spectrum), into that product, which then never writes the wider tensor.
 *
 * Written as maps of slices or as a reduction of a reshape, the members come down to the same
 * thing: views of the product that differ only in their first channel. The weights' rows are put in
 * the order that a Product wants, so halves and interleaved pairs are alike. */
#include "compiler/passes/passes.h"

#include "compiler/passes/layer.h"

typedef struct {
    Combination combination;
    int count;
    Reading readings[PRODUCT_MAX_MEMBERS];
} Members;

static bool is_square(const Node *node) {
    return node_is_map(node, MAP_MUL) && node->inputs[0] == node->inputs[1];
}

static bool add_member(Members *members, Reading reading) {
    if (members->combination == COMBINE_SQUARES &&
        !(is_square(reading.base) && reading_descend(&reading, reading.base->inputs[0])))
        return false;
    if (members->count == PRODUCT_MAX_MEMBERS)
        return false;
    members->readings[members->count++] = reading;
    return true;
}

/* The leaves of a tree of one function. */
static bool add_operands(Members *members, const Node *node, int depth) {
    for (int i = 0; i < 2; i++) {
        Node *operand = node->inputs[i];
        bool nested = node_is_map(operand, node->function) && depth < PRODUCT_MAX_MEMBERS;
        if (!(nested ? add_operands(members, operand, depth + 1)
                     : add_member(members, reading_of(operand))))
            return false;
    }
    return true;
}

static bool add_reduced(Members *members, const Node *node) {
    Reading all = reading_of(node->inputs[0]), member = all;
    member.shape = node->shape;
    int64_t index[GPNPU_MAX_RANK] = {0};
    for (int axis = 0; axis < node->shape.rank; axis++)
        all.shape.extents[axis] = 1;
    do {
        member.view.offset = view_locate(&all.view, all.shape.rank, index);
        if (!add_member(members, member))
            return false;
    } while (index_next(&all.shape, all.shape.rank, index));
    return true;
}

enum { PIXEL, CHANNEL };

/* Which results of a product the members read. */
typedef struct {
    View indices[2];                     /* the first member's PIXEL and CHANNEL */
    int64_t starts[PRODUCT_MAX_MEMBERS]; /* the first channel of each member */
    int axis;                            /* the one along which the channel changes, or -1 */
} Selection;

/* Returns false unless the members differ in their first channel and nothing else. Equal strides
 * do not show that: a step that stays in one member's pixel may carry another into the next. */
static bool find_selection(const Members *members, Selection *selection) {
    const Reading *first = &members->readings[0];
    const GpnpuShape *shape = &first->shape;
    int64_t channels = last_extent(first->base);
    const GpnpuShape *table = SHAPE(node_elements(first->base) / channels, channels);
    const View *common = selection->indices;
    if (!view_split(shape, &first->view, table, selection->indices))
        return false;
    for (int i = 0; i < members->count; i++) {
        const Reading *member = &members->readings[i];
        View own[2];
        if (member->base != first->base || !view_split(shape, &member->view, table, own) ||
            own[PIXEL].offset != common[PIXEL].offset ||
            !view_same_strides(shape, &own[PIXEL], &common[PIXEL]) ||
            !view_same_strides(shape, &own[CHANNEL], &common[CHANNEL]))
            return false;
        selection->starts[i] = own[CHANNEL].offset;
    }
    selection->axis = -1;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (common[CHANNEL].strides[axis] == 0)
            continue;
        if (selection->axis >= 0)
            return false;
        selection->axis = axis;
    }
    return true;
}

static bool can_combine(const Product *product, Combination combination) {
    return product->groups == 1 && product->members == 1 && !product->gain && !product->offset &&
           (combination == COMBINE_MAX || product_is_linear(product));
}

static Node *combine(Graph *graph, Node *node, const Members *members) {
    Node *inner = members->readings[0].base;
    Selection selection;
    if (!is_layer(inner) || !only_feeds(inner, node) ||
        !can_combine(&inner->product, members->combination) || !find_selection(members, &selection))
        return NULL;
    int axis = selection.axis;
    int64_t results = axis >= 0 ? node->shape.extents[axis] : 1;
    int64_t step = axis >= 0 ? selection.indices[CHANNEL].strides[axis] : 0;
    if (results * members->count > last_extent(inner))
        return NULL;

    g_autofree int64_t *rows = g_new(int64_t, results * members->count);
    for (int64_t i = 0; i < results * members->count; i++)
        rows[i] = selection.starts[i / results] + i % results * step;
    g_auto(Layer) layer = layer_of(inner);
    layer_select_rows(&layer, rows, results * members->count);
    layer.product.members = members->count;
    layer.product.combination = members->combination;
    View indices[2] = {[PIXEL] = selection.indices[PIXEL]};
    if (axis >= 0)
        indices[CHANNEL].strides[axis] = 1;
    View view = view_join(node->shape.rank, indices, 2, &(View){0, {results, 1}});
    return graph_view(graph, layer_build(graph, &layer), &node->shape, &view);
}

static Node *fuse(Graph *graph, Node *node, Combination combination) {
    bool squares = combination == COMBINE_SQUARES;
    Members members = {.combination = combination};
    bool found = false;
    if (node_is_map(node, squares ? MAP_ADD : MAP_MAX))
        found = add_operands(&members, node, 1);
    else if (node->operation == OP_REDUCE && node->reduction == (squares ? REDUCE_SUM : REDUCE_MAX))
        found = add_reduced(&members, node);
    return found && members.count > 1 ? combine(graph, node, &members) : NULL;
}

static Node *fuse_squares(Graph *graph, Node *node, G_GNUC_UNUSED void *context) {
    return fuse(graph, node, COMBINE_SQUARES);
}

static Node *fuse_max(Graph *graph, Node *node, G_GNUC_UNUSED void *context) {
    return fuse(graph, node, COMBINE_MAX);
}

bool pass_fuse_squares(Graph *graph) {
    return rewrite(graph, fuse_squares);
}

bool pass_fuse_max(Graph *graph) {
    return rewrite(graph, fuse_max);
}
