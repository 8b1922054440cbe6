/* Exporters write "cut a signal into frames and multiply each by a matrix" in several ways: as a
 * strided convolution of one channel, or as a gather with constant indices, perhaps times a window.
 * All become a matmul of a view, which is the form in which the later passes and the quantiser's
 * exponent for each row find a spectrum. A convolution with one output pixel is a matmul too. */
#include "compiler/passes/passes.h"

#include "compiler/passes/layer.h"

/* Where more frames than this share a sample, the conv kernel's reuse of pixels is worth more. */
enum { MAX_OVERLAP = 16 };

static Node *gather_as_view(Graph *graph, Node *node) {
    Node *table = node->inputs[0], *indices = node->inputs[1];
    if (!node_is_constant(indices))
        return NULL;
    g_autofree float *rows = node_values(indices);
    const GpnpuShape *shape = &indices->shape;
    for (int64_t i = 0; i < node_elements(indices); i++)
        if (!indices->integral || rows[i] < 0 || rows[i] >= (double)table->shape.extents[0])
            return NULL;

    int64_t width = table->shape.extents[1], index[GPNPU_MAX_RANK] = {0};
    View dense = view_dense(shape), view = {.offset = (int64_t)rows[0] * width};
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->extents[axis] > 1)
            view.strides[axis] = (int64_t)rows[dense.strides[axis]] * width - view.offset;
    view.strides[shape->rank] = 1;
    for (int64_t i = 0; i < node_elements(indices); i++, index_next(shape, shape->rank, index))
        if (view_locate(&view, shape->rank, index) != (int64_t)rows[i] * width)
            return NULL;
    return graph_view(graph, table, &node->shape, &view);
}

static Node *conv_as_matmul(Graph *graph, Node *node) {
    const Product *product = &node->product;
    const int64_t *image = node->inputs[0]->shape.extents, *result = node->shape.extents;
    const int64_t *kernel = node->inputs[1]->shape.extents;
    int along = image[1] == 1; /* the axis of a signal */
    int64_t taps = node_weight_columns(node), frames = result[1] * result[2];
    bool whole_image = kernel[1] == image[1] && kernel[2] == image[2];
    bool signal = image[3] == 1 && image[2 - along] == 1 && product->dilation[along] == 1 &&
                  product->stride[along] > 1 && taps <= MAX_OVERLAP * product->stride[along] &&
                  (image[0] == 1 || frames == 1);
    if (!is_layer(node) || product->groups > 1 || product->pool[0] * product->pool[1] > 1 ||
        !(whole_image || signal))
        return NULL;
    int64_t hop = frames == 1 ? image[1] * image[2] * image[3] : product->stride[along];
    g_auto(Layer) layer = layer_of(node);
    layer.operation = OP_MATMUL;
    layer.image =
        graph_view(graph, layer.image, SHAPE(1, image[0] * frames, taps), &(View){0, {0, hop, 1}});
    for (int axis = 0; axis < 2; axis++)
        layer.product.stride[axis] = layer.product.dilation[axis] = 1;
    return graph_reshape(graph, layer_build(graph, &layer), &node->shape);
}

/* Windowed frames are a copy of the signal, many times over; a windowed matrix costs nothing. */
static Node *absorb_window(Graph *graph, Node *node) {
    Reading rows = reading_of(node->inputs[0]);
    Node *windowed = rows.base;
    if (!is_layer(node) || !node_is_map(windowed, MAP_MUL) || windowed->pinned ||
        !reading_is_reshape(&rows) || last_extent(windowed) != last_extent(node->inputs[0]))
        return NULL;
    Node *frames = windowed->inputs[0];
    g_autofree float *window = channel_values(windowed->inputs[1]);
    if (!window || node_elements(frames) <= node_elements(node_base(frames)))
        return NULL;
    g_auto(Layer) layer = layer_of(node);
    layer.image = graph_reshape(graph, frames, &rows.shape);
    for (int64_t i = 0; i < layer.rows * layer.columns; i++)
        layer.weights[i] *= window[i % layer.columns];
    return layer_build(graph, &layer);
}

static Node *find_frames(Graph *graph, Node *node, G_GNUC_UNUSED void *context) {
    switch (node->operation) {
    case OP_GATHER: return gather_as_view(graph, node);
    case OP_CONV: return conv_as_matmul(graph, node);
    case OP_MATMUL: return absorb_window(graph, node);
    default: return NULL;
    }
}

bool pass_frames(Graph *graph) {
    return rewrite(graph, find_frames);
}
