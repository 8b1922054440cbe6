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

/* The one axis along which a view's channel changes: -1 for none, -2 for several. */
static int channel_axis(const GpnpuShape *shape, const View *channel) {
    int found = -1;
    for (int axis = 0; axis < shape->rank; axis++)
        if (channel->strides[axis] != 0)
            found = found == -1 ? axis : -2;
    return found;
}

static Node *combine(Graph *graph, Node *node, const Members *members) {
    const Reading *first = &members->readings[0];
    const Node *inner = first->base;
    if (!is_layer(inner) || !only_feeds(first->base, node))
        return NULL;
    const Product *product = &inner->product;
    bool commutes = members->combination == COMBINE_MAX || product_is_linear(product);
    if (product->groups > 1 || product->members > 1 || product->gain || product->offset ||
        !commutes)
        return NULL;

    int64_t channels = last_extent(inner), starts[PRODUCT_MAX_MEMBERS];
    GpnpuShape table = {2, {node_elements(inner) / channels, channels}};
    View indices[2] = {0}; /* of the pixel and of the channel */
    for (int i = members->count - 1; i >= 0; i--) {
        const Reading *member = &members->readings[i];
        if (member->base != inner ||
            !view_same_strides(&node->shape, &member->view, &first->view) ||
            member->view.offset / channels != first->view.offset / channels ||
            !view_split(&node->shape, &member->view, &table, indices))
            return NULL;
        starts[i] = indices[1].offset;
    }
    int axis = channel_axis(&node->shape, &indices[1]);
    int64_t results = axis >= 0 ? node->shape.extents[axis] : 1;
    if (axis < -1 || results * members->count > channels)
        return NULL;

    g_autofree int64_t *rows = g_new(int64_t, results * members->count);
    for (int64_t i = 0; i < results * members->count; i++)
        rows[i] = starts[i / results] + i % results * indices[1].strides[MAX(axis, 0)];
    g_auto(Layer) layer = layer_of(inner);
    layer_select_rows(&layer, rows, results * members->count);
    layer.product.members = members->count;
    layer.product.combination = members->combination;
    indices[1] = (View){0};
    indices[1].strides[MAX(axis, 0)] = axis >= 0;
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
