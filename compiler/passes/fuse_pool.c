/* Fuses a max pool whose windows do not overlap into the convolution before it.
 *
 * A rising function between the two, such as a ReLU or a requantisation, gives the same result
 * behind the pool, where it has a fraction of the elements to do, so it is moved there. */
#include "compiler/graph/useful.h"
#include "compiler/passes/passes.h"

#include "compiler/passes/layer.h"

enum {
    MAX_STAGES = 4,         /* rising functions between the convolution and the pool */
    MAX_POOLED_PIXELS = 16, /* the most that the product kernel fuses */
};

static bool is_rising(const Node *node) {
    if (node->operation == OP_QUANTISE)
        return true;
    if (node->pinned)
        return false;
    return node_is_map(node, MAP_TANH) || node_is_map(node, MAP_SIGMOID) ||
           is_map_with_scalar(node, MAP_MAX, NULL) || is_map_with_scalar(node, MAP_MIN, NULL);
}

static bool can_pool(const Node *node) {
    if (node->operation != OP_CONV || node->pinned || node->user_count > 1 ||
        !node_is_constant(node->inputs[1]))
        return false;
    const Product *product = &node->product;
    for (int64_t i = 0; product->gain && i < last_extent(node); i++)
        if (product->gain[i] < 0)
            return false;
    return product->members == 1 || product->combination == COMBINE_MAX;
}

/* Finds the pool's size, and turns `indices`, of the conv's four axes, into those of the pooled
 * tensor. Returns false where the reduced axes are not whole blocks of pixels. */
static bool find_blocks(const Node *node, View *indices, int64_t *pool) {
    const GpnpuShape *windows = &node->inputs[0]->shape;
    for (int axis = node->shape.rank; axis < windows->rank; axis++) {
        int64_t down = indices[1].strides[axis], across = indices[2].strides[axis];
        if (windows->extents[axis] == 1)
            continue;
        if (indices[0].strides[axis] || indices[3].strides[axis] || down + across != 1 ||
            down * across != 0 || pool[across] > 1)
            return false;
        pool[across] = windows->extents[axis];
    }
    for (int side = 0; side < 2; side++) {
        View *index = &indices[1 + side];
        if (index->offset % pool[side])
            return false;
        index->offset /= pool[side];
        for (int axis = 0; axis < node->shape.rank; axis++) {
            if (index->strides[axis] % pool[side])
                return false;
            index->strides[axis] /= pool[side];
        }
    }
    return true;
}

/* A PE computes whole windows, and PEs differ in their pixels or their channels. Where both are
 * few, a layer of any weight is faster spread over all the pixels before the pool. */
static bool starves_array(const Node *conv, const int64_t *pool) {
    enum { FEW = 32, MANY_MACS = 1 << 18 };
    int64_t pixels = conv->shape.extents[0] * (conv->shape.extents[1] / pool[0]) *
                     (conv->shape.extents[2] / pool[1]);
    return pixels < FEW && last_extent(conv) < FEW && node_useful_macs(conv) > MANY_MACS;
}

static Node *repeat_stage(Graph *graph, const Node *stage, Node *input) {
    float scalar;
    if (stage->input_count == 2 && node_is_uniform(stage->inputs[1], &scalar))
        return graph_with_scalar(graph, stage->function, input, scalar);
    return rebuild(graph, stage, &input);
}

static Node *fuse_pool(Graph *graph, Node *node, G_GNUC_UNUSED void *context) {
    if (node->operation != OP_REDUCE || node->reduction != REDUCE_MAX ||
        node->inputs[0]->user_count > 1)
        return NULL;
    Reading windows = reading_of(node->inputs[0]);
    const Node *stages[MAX_STAGES], *conv = windows.base;
    int stage_count = 0;
    for (; stage_count < MAX_STAGES && is_rising(conv) && conv->user_count == 1;
         conv = conv->inputs[0])
        stages[stage_count++] = conv;

    View indices[GPNPU_MAX_RANK];
    int64_t pool[2] = {1, 1};
    if (!can_pool(conv) || !view_split(&windows.shape, &windows.view, &conv->shape, indices) ||
        !find_blocks(node, indices, pool))
        return NULL;
    Product product = conv->product;
    product.pool[0] *= pool[0];
    product.pool[1] *= pool[1];
    if (product.pool[0] * product.pool[1] > MAX_POOLED_PIXELS || starves_array(conv, pool))
        return NULL;

    Node *pooled = product_variant(graph, conv, conv->inputs[0], &product);
    while (stage_count > 0)
        pooled = repeat_stage(graph, stages[--stage_count], pooled);
    View dense = view_dense(&pooled->shape);
    View view = view_join(node->shape.rank, indices, 4, &dense);
    return graph_view(graph, pooled, &node->shape, &view);
}

bool pass_fuse_pool(Graph *graph) {
    return rewrite(graph, fuse_pool);
}
