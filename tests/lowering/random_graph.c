/* Each stage takes an image of four axes, channels last, and makes another, spelt as an importer
 * would spell it: in channels-first order between transposes, and with nothing fused. */
#include "random_graph.h"

#include "compiler/graph/build.h"
#include "compiler/graph/view.h"

#include <math.h>

enum { HEIGHT = 1, WIDTH = 2, CHANNELS = 3, MAX_ELEMENTS = 6000 };

typedef struct {
    Graph *graph;
    GRand *generator;
    GPtrArray *images; /* the result of each stage so far */
} Maker;

static int64_t between(const Maker *maker, int64_t low, int64_t high) {
    return g_rand_int_range(maker->generator, (gint32)low, (gint32)high + 1);
}

static bool one_in(const Maker *maker, int odds) {
    return between(maker, 1, odds) == 1;
}

static int64_t extent(const Node *image, int axis) {
    return image->shape.extents[axis];
}

static Node *constant(const Maker *maker, const GpnpuShape *shape, double low, double high) {
    float *values = g_new(float, gpnpu_shape_elements(shape));
    for (int64_t i = 0; i < gpnpu_shape_elements(shape); i++)
        values[i] = (float)g_rand_double_range(maker->generator, low, high);
    return graph_constant_take(maker->graph, shape, values);
}

/* Weights that keep the size of what they multiply. Some have dead rows, or dead columns. */
static Node *weights(const Maker *maker, const GpnpuShape *shape, int64_t terms) {
    double bound = sqrt(3.0 / (double)terms);
    Node *node = constant(maker, shape, -bound, bound);
    int64_t count = node_elements(node), depth = shape->extents[shape->rank - 1];
    float *values = node_values(node);
    for (int64_t i = 0; i < count; i++)
        if ((count / terms % 4 == 3 && i / terms % 3 == 1) || (depth % 4 == 2 && i % depth == 1))
            values[i] = 0;
    node_set_data(node, values);
    return node;
}

static Node *channels_first(const Maker *maker, Node *image) {
    return graph_transpose(maker->graph, image, (int[]){0, 3, 1, 2});
}

static Node *channels_last(const Maker *maker, Node *image) {
    return graph_transpose(maker->graph, image, (int[]){0, 2, 3, 1});
}

static Node *as_rows(const Maker *maker, Node *image) {
    int64_t channels = extent(image, CHANNELS);
    return graph_reshape(maker->graph, image, SHAPE(1, node_elements(image) / channels, channels));
}

static Node *as_image(const Maker *maker, Node *rows, const Node *like) {
    GpnpuShape shape = like->shape;
    shape.extents[CHANNELS] = rows->shape.extents[rows->shape.rank - 1];
    return graph_reshape(maker->graph, rows, &shape);
}

static Node *pad(const Maker *maker, Node *image) {
    int64_t before[4] = {0}, after[4] = {0};
    for (int axis = one_in(maker, 4) ? 1 : 2; axis < 4; axis++) {
        before[axis] = between(maker, 0, 2);
        after[axis] = between(maker, 0, 2);
    }
    float value = one_in(maker, 4) ? 0.5F : 0;
    return channels_last(
        maker, graph_pad(maker->graph, channels_first(maker, image), before, after, value));
}

static Node *convolve(const Maker *maker, Node *image) {
    image = one_in(maker, 2) ? pad(maker, image) : image;
    Product product = product_plain();
    GpnpuShape kernel = {4, {0, 0, 0, extent(image, CHANNELS)}};
    for (int side = 0; side < 2; side++) {
        int64_t size = extent(image, HEIGHT + side);
        product.dilation[side] = one_in(maker, 6) ? 2 : 1;
        product.stride[side] = one_in(maker, 5) ? 2 : 1;
        kernel.extents[1 + side] =
            between(maker, 1, MIN(3, (size - 1) / product.dilation[side] + 1));
    }
    if (one_in(maker, 5))
        product.groups = kernel.extents[3] % 2 || one_in(maker, 2) ? kernel.extents[3] : 2;
    kernel.extents[3] /= product.groups;
    kernel.extents[0] = product.groups * between(maker, 1, product.groups > 1 ? 2 : 24);
    g_autofree float *bias = node_values(constant(maker, SHAPE(kernel.extents[0]), -0.3, 0.3));
    product.bias = one_in(maker, 2) ? bias : NULL;
    int64_t terms = gpnpu_shape_elements(&kernel) / kernel.extents[0];
    return graph_conv(maker->graph, image, weights(maker, &kernel, terms), &product);
}

static Node *project(const Maker *maker, Node *image, int64_t columns) {
    int64_t channels = extent(image, CHANNELS);
    Node *matrix = weights(maker, SHAPE(1, columns, channels), channels);
    return as_image(maker, graph_matmul(maker->graph, as_rows(maker, image), matrix, NULL), image);
}

static Node *dense(const Maker *maker, Node *image) {
    return project(maker, image, between(maker, 1, 24));
}

static Node *flatten(const Maker *maker, Node *image) {
    Node *row = graph_reshape(maker->graph, channels_first(maker, image),
                              SHAPE(1, 1, 1, node_elements(image)));
    return graph_reshape(maker->graph, project(maker, row, 24), SHAPE(1, 3, 2, 4));
}

static Node *siblings(const Maker *maker, Node *image) {
    Graph *graph = maker->graph;
    Node *sums = graph_with_scalar(graph, MAP_MUL, graph_reduce(graph, REDUCE_SUM, image, 1),
                                   1 / sqrtf((float)extent(image, CHANNELS)));
    GpnpuShape column = image->shape;
    column.extents[CHANNELS] = 1;
    Node *first = graph_unary(graph, MAP_TANH, dense(maker, image));
    Node *second = one_in(maker, 2) ? dense(maker, image) : graph_reshape(graph, sums, &column);
    return graph_concat(graph, CHANNELS, 2,
                        (Node *[]){first, graph_unary(graph, MAP_TANH, second)});
}

static Node *normalise(const Maker *maker, Node *image) {
    static const MapFunction functions[] = {MAP_MUL, MAP_MUL, MAP_ADD, MAP_SUB, MAP_DIV};
    Node *result = channels_first(maker, image);
    for (int64_t steps = between(maker, 1, 3); steps > 0; steps--) {
        MapFunction function = functions[between(maker, 0, G_N_ELEMENTS(functions) - 1)];
        GpnpuShape shape = {3, {1, 1, 1}};
        int axis = one_in(maker, 5) ? 2 : 0;
        shape.extents[axis] = one_in(maker, 4) ? 1 : extent(result, 1 + axis);
        Node *operand = constant(maker, &shape, function == MAP_DIV ? 0.7 : -1.2, 1.4);
        result = graph_binary(maker->graph, function, result, operand);
    }
    return channels_last(maker, result);
}

static Node *activate(const Maker *maker, Node *image) {
    static const MapFunction functions[] = {MAP_TANH, MAP_SIGMOID, MAP_ABS, MAP_NEG, MAP_SIN};
    Node *x = channels_first(maker, image);
    if (one_in(maker, 3))
        return channels_last(maker, graph_unary(maker->graph, functions[between(maker, 0, 4)], x));
    x = graph_with_scalar(maker->graph, MAP_MAX, x, one_in(maker, 2) ? 0 : -0.5F);
    return channels_last(maker,
                         one_in(maker, 3) ? graph_with_scalar(maker->graph, MAP_MIN, x, 1) : x);
}

/* The maximum or the sum of squares of halves, or of neighbours. */
static Node *combine_channels(const Maker *maker, Node *image) {
    Graph *graph = maker->graph;
    int64_t count = extent(image, CHANNELS) / 2;
    if (count == 0)
        return image;
    bool squares = one_in(maker, 3), interleaved = one_in(maker, 3);
    Node *x = graph_slice(graph, channels_first(maker, image), 1, 0, 2 * count, 1);
    x = squares ? graph_with_scalar(graph, MAP_POW, x, 2) : x;
    if (one_in(maker, 2)) {
        Node *first = graph_slice(graph, x, 1, 0, count, 1 + interleaved);
        Node *second = graph_slice(graph, x, 1, interleaved ? 1 : count, count, 1 + interleaved);
        return channels_last(maker,
                             graph_binary(graph, squares ? MAP_ADD : MAP_MAX, first, second));
    }
    x = graph_reshape(graph, x,
                      SHAPE(extent(x, 0), interleaved ? count : 2, interleaved ? 2 : count,
                            extent(x, 2), extent(x, 3)));
    return channels_last(
        maker, graph_reduce_axes(graph, squares ? REDUCE_SUM : REDUCE_MAX, x, interleaved ? 4 : 2));
}

static Node *pool(const Maker *maker, Node *image) {
    Node *x = channels_first(maker, image);
    GpnpuShape shape = x->shape;
    View windows = view_dense(&shape);
    shape.rank = 6;
    for (int axis = 2; axis < 4; axis++) {
        int64_t size = between(maker, 1, MIN(3, extent(x, axis))),
                step = one_in(maker, 5) ? 1 : size;
        shape.extents[axis] = (extent(x, axis) - size) / step + 1;
        shape.extents[axis + 2] = size;
        windows.strides[axis + 2] = windows.strides[axis];
        windows.strides[axis] *= step;
    }
    Reduction reduction =
        one_in(maker, 4) ? (one_in(maker, 2) ? REDUCE_SUM : REDUCE_MIN) : REDUCE_MAX;
    return channels_last(maker, graph_reduce(maker->graph, reduction,
                                             graph_view(maker->graph, x, &shape, &windows), 2));
}

static Node *slice_along(const Maker *maker, Node *image, int axis) {
    int64_t size = extent(image, axis), step = one_in(maker, 4) ? 2 : 1;
    int64_t start = between(maker, 0, size / 2), most = (size - 1 - start) / step + 1;
    int64_t count = between(maker, (most + 1) / 2, most);
    if (one_in(maker, 5))
        return graph_slice(maker->graph, image, axis, size - 1 - start, count, -step);
    return graph_slice(maker->graph, image, axis, start, count, step);
}

static Node *slice(const Maker *maker, Node *image) {
    return slice_along(maker, image, (int)between(maker, HEIGHT, CHANNELS));
}

static Node *concatenate(const Maker *maker, Node *image) {
    int axis = (int)between(maker, HEIGHT, CHANNELS);
    Node *x = channels_first(maker, image), *parts[3];
    parts[0] = slice_along(maker, x, axis);
    parts[1] = one_in(maker, 2) ? x : graph_unary(maker->graph, MAP_NEG, x);
    parts[2] = slice_along(maker, x, axis);
    if (one_in(maker, 3))
        parts[2] = graph_fill(maker->graph, &parts[2]->shape, 0.25F);
    return channels_last(maker, graph_concat(maker->graph, axis, 3, parts));
}

static Node *shuffle(const Maker *maker, Node *image) {
    static const int orders[][4] = {{0, 2, 1, 3}, {0, 3, 2, 1}, {0, 1, 3, 2}, {0, 3, 1, 2}};
    Node *x = graph_transpose(maker->graph, image, orders[between(maker, 0, 3)]);
    return one_in(maker, 2) ? x : graph_reshape(maker->graph, x, &image->shape);
}

/* Adds an earlier image of the same shape, or else multiplies by a mean along one axis. */
static Node *rejoin(const Maker *maker, Node *image) {
    for (guint i = 0; i < maker->images->len; i++) {
        Node *earlier = maker->images->pdata[i];
        if (earlier != image && gpnpu_shape_equal(&earlier->shape, &image->shape))
            return graph_binary(maker->graph, MAP_ADD, earlier, image);
    }
    int axis = (int)between(maker, HEIGHT, CHANNELS);
    GpnpuShape kept = image->shape;
    kept.extents[axis] = 1;
    Node *most = graph_reduce_axes(maker->graph, REDUCE_MAX, image, 1U << axis);
    return graph_binary(maker->graph, MAP_MUL, image, graph_reshape(maker->graph, most, &kept));
}

/* Each row of the image against each other row. */
static Node *correlate(const Maker *maker, Node *image) {
    GpnpuShape rows = {
        3,
        {extent(image, 0) * extent(image, HEIGHT), extent(image, WIDTH), extent(image, CHANNELS)}};
    Node *x = graph_reshape(maker->graph, image, &rows);
    Node *scores = graph_matmul(maker->graph, x, graph_unary(maker->graph, MAP_TANH, x), NULL);
    return graph_with_scalar(maker->graph, MAP_DIV, as_image(maker, scores, image),
                             sqrtf((float)rows.extents[2]));
}

static Node *recur(const Maker *maker, Node *image) {
    Recurrence recurrence = {.cell = (Cell)between(maker, CELL_RNN, CELL_LSTM)};
    recurrence.reverse = one_in(maker, 2);
    int64_t units = between(maker, 1, 9), width = units * cell_gates(recurrence.cell);
    int64_t steps = extent(image, 0) * extent(image, HEIGHT), batch = extent(image, WIDTH);
    Node *gates =
        graph_reshape(maker->graph, project(maker, image, width), SHAPE(steps, batch, width));
    Node *hidden = graph_fill(maker->graph, SHAPE(batch, units), 0);
    Node *bias = constant(maker, SHAPE(units), -0.3, 0.3);
    Node *extra = recurrence.cell == CELL_RNN ? NULL : recurrence.cell == CELL_GRU ? bias : hidden;
    Node *matrix = weights(maker, SHAPE(width, units), 4 * units);
    return as_image(maker, graph_recurrent(maker->graph, &recurrence, gates, matrix, hidden, extra),
                    image);
}

typedef Node *Stage(const Maker *maker, Node *image);

Graph *random_graph(guint32 seed, int stages) {
    static Stage *const kinds[] = {
        convolve, convolve,    convolve,         convolve,         dense,     dense,
        flatten,  siblings,    normalise,        normalise,        activate,  activate,
        pool,     pool,        combine_channels, combine_channels, pad,       slice,
        slice,    concatenate, shuffle,          rejoin,           correlate, recur};
    g_autoptr(GRand) generator = g_rand_new_with_seed(seed);
    g_autoptr(GPtrArray) images = g_ptr_array_new();
    Maker maker = {graph_new(), generator, images};
    GpnpuShape shape = {4, {one_in(&maker, 5) ? 2 : 1}};
    for (int axis = HEIGHT; axis <= CHANNELS; axis++)
        shape.extents[axis] = one_in(&maker, 8) ? 1 : between(&maker, 2, 13);
    Node *image = graph_input(maker.graph, "x", &shape);
    for (int stage = 0; stage < stages; stage++) {
        g_ptr_array_add(images, image);
        if (stage > 0 && one_in(&maker, 16)) {
            g_autofree char *name = g_strdup_printf("side%d", stage);
            graph_add_output(maker.graph, name, image);
        }
        Stage *kind = kinds[between(&maker, 0, G_N_ELEMENTS(kinds) - 1)];
        image = (node_elements(image) > MAX_ELEMENTS ? slice : kind)(&maker, image);
    }
    graph_add_output(maker.graph, "y", image);
    graph_tidy(maker.graph);
    return maker.graph;
}
