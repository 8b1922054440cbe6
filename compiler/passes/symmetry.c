/* Halves a matmul whose rows are each even or odd about one centre, as a windowed DFT's are.
 *
 * An even row needs only the sums of mirrored taps, and an odd row only their differences. So the
 * input becomes [sums, unpaired taps, differences], and each row keeps one end of that, with exact
 * zeros at the other, which the kernel skips.
 *
 * A sum of two squares does not change when the pair is rotated. So a power spectrum's rows are
 * first turned until one is even and the other odd, whatever phase the model gave them. */
#include "compiler/passes/passes.h"

#include "compiler/passes/spectrum.h"

#include <math.h>

/* With fewer rows, making the sums and differences costs more than it saves. */
enum { MIN_ROWS = 64, MIN_COLUMNS = 32, MAX_UNPAIRED = 4 };
enum { FEW_FRAMES = 8 };

/* Taps first + i and last - i are mirrored. */
typedef struct {
    int64_t first, last;
} Mirror;

static double greatest(const float *values, int64_t count) {
    double most = 0;
    for (int64_t i = 0; i < count; i++)
        most = fmax(most, fabsf(values[i]));
    return most;
}

static bool has_parity(const float *row, Mirror mirror, float sign, double size) {
    for (int64_t low = mirror.first, high = mirror.last; low <= high; low++, high--)
        if (!(fabsf(row[low] - sign * row[high]) <= 2 * SPECTRUM_TOLERANCE * size))
            return false;
    return true;
}

static void rotate(float *first, float *second, int64_t count, double angle) {
    double cosine = cos(angle), sine = sin(angle);
    for (int64_t i = 0; i < count; i++) {
        double one = first[i], other = second[i];
        first[i] = (float)(cosine * one + sine * other);
        second[i] = (float)(cosine * other - sine * one);
    }
}

/* The angle that makes `first` most like its mirror image, and so `second` least. */
static double evening_angle(const float *first, const float *second, Mirror mirror) {
    double difference = 0, cross = 0;
    for (int64_t tap = mirror.first; tap <= mirror.last; tap++) {
        int64_t image = mirror.first + mirror.last - tap;
        difference += (double)first[tap] * first[image] - (double)second[tap] * second[image];
        cross += (double)first[tap] * second[image];
    }
    return atan2(2 * cross, difference) / 2;
}

/* Finds whether each row is odd, or returns false where one is neither that nor even. */
static bool find_parities(Layer *layer, Mirror mirror, bool *odd) {
    int64_t columns = layer->columns, half = layer->rows / 2;
    bool pairs = layer->product.members == 2 && layer->product.combination == COMBINE_SQUARES;
    for (int64_t row = 0; row < (pairs ? half : layer->rows); row++) {
        float *weights = layer->weights + row * columns, *bias = layer->product.bias;
        if (!pairs) {
            double size = greatest(weights, columns);
            odd[row] = !has_parity(weights, mirror, 1, size);
            if (odd[row] && !has_parity(weights, mirror, -1, size))
                return false;
            continue;
        }
        float *partner = weights + half * columns;
        double angle = evening_angle(weights, partner, mirror);
        rotate(weights, partner, columns, angle);
        if (bias)
            rotate(bias + row, bias + half + row, 1, angle);
        double size = fmax(greatest(weights, columns), greatest(partner, columns));
        odd[row] = false;
        odd[half + row] = true;
        if (!has_parity(weights, mirror, 1, size) || !has_parity(partner, mirror, -1, size))
            return false;
    }
    return true;
}

/* `function` of each of the first `count` taps and its mirror image. */
static Node *pair_taps(Graph *graph, MapFunction function, Node *taps, Mirror mirror,
                       int64_t count) {
    Node *images = graph_slice(graph, taps, 2, mirror.last, count, -1);
    return graph_binary(graph, function, graph_slice(graph, taps, 2, mirror.first, count, 1),
                        images);
}

/* A few frames hold their weights in the PEs, zeros and all. So where the even rows come first and
 * the odd ones after them, each kind gets a matmul of its own, over its own end of the taps. */
static Node *part_by_parity(Graph *graph, Node *whole, const bool *odd, int64_t sums,
                            int64_t differences) {
    const Product *product = &whole->product;
    int64_t rows = node_weight_rows(whole), columns = node_weight_columns(whole), even = 0;
    while (even < rows && !odd[even])
        even++;
    /* A row of zeros, such as the sines of frequency 0, is both, and goes with the odd ones. */
    const float *folded = whole->inputs[1]->data;
    while (even > 0 && greatest(folded + (even - 1) * columns, columns) == 0)
        even--;
    bool is_sorted = even > 0 && even < rows;
    for (int64_t row = even; row < rows; row++)
        is_sorted &= odd[row] || greatest(folded + row * columns, sums) == 0;
    if (!is_sorted || whole->shape.extents[0] > 1 || whole->shape.extents[1] > FEW_FRAMES ||
        product->members > 1 || product->bias || product->gain || product->offset)
        return whole;
    Node *parts[2];
    for (int is_odd = 0; is_odd < 2; is_odd++) {
        int64_t first = is_odd ? sums : 0, taps = columns - (is_odd ? sums : differences);
        Node *weights = graph_slice(graph, whole->inputs[1], 1, is_odd ? even : 0,
                                    is_odd ? rows - even : even, 1);
        weights = graph_slice(graph, weights, 2, first, taps, 1);
        parts[is_odd] = graph_matmul(graph, graph_slice(graph, whole->inputs[0], 2, first, taps, 1),
                                     weights, product);
    }
    return graph_concat(graph, 2, 2, parts);
}

static Node *fold_layer(Graph *graph, Layer *layer, Mirror mirror, const bool *odd) {
    int64_t columns = layer->columns, span = mirror.last - mirror.first + 1;
    int64_t sums = (span + 1) / 2, differences = span / 2, unpaired = columns - span;
    int64_t first_unpaired = mirror.first > 0 ? 0 : span;
    g_autofree float *old = layer->weights;
    layer->weights = g_new0(float, (size_t)(layer->rows * columns));
    for (int64_t row = 0; row < layer->rows; row++) {
        const float *from = old + row * columns;
        float *to = layer->weights + row * columns;
        for (int64_t i = 0; i < sums; i++) {
            float low = from[mirror.first + i], high = from[mirror.last - i];
            if (!odd[row]) /* a tap at the very centre is added to itself */
                to[i] = (low + high) / (i < differences ? 2.0F : 4.0F);
            else if (i < differences)
                to[sums + unpaired + i] = (low - high) / 2;
        }
        memcpy(to + sums, from + first_unpaired, (size_t)unpaired * sizeof(float));
    }
    Node *taps = layer->image;
    Node *parts[3];
    parts[0] = pair_taps(graph, MAP_ADD, taps, mirror, sums);
    parts[1] = graph_slice(graph, taps, 2, first_unpaired, unpaired, 1);
    parts[2] = pair_taps(graph, MAP_SUB, taps, mirror, differences);
    layer->image = graph_concat(graph, 2, G_N_ELEMENTS(parts), parts);
    Node *whole = layer_build(graph, layer);
    return whole->operation == OP_MATMUL ? part_by_parity(graph, whole, odd, sums, differences)
                                         : whole;
}

static Node *fold(Graph *graph, Node *node, G_GNUC_UNUSED void *context) {
    if (node->operation != OP_MATMUL || !is_layer(node) || node_weight_rows(node) < MIN_ROWS ||
        node_weight_columns(node) < MIN_COLUMNS)
        return NULL;
    g_auto(Layer) layer = layer_of(node);
    g_autofree bool *odd = g_new0(bool, layer.rows);
    /* The unpaired taps are at the start on odd attempts, and at the end on even ones. */
    for (int attempt = 0; attempt <= 2 * MAX_UNPAIRED; attempt++) {
        int unpaired = (attempt + 1) / 2;
        Mirror mirror = attempt % 2 ? (Mirror){unpaired, layer.columns - 1}
                                    : (Mirror){0, layer.columns - 1 - unpaired};
        if (find_parities(&layer, mirror, odd))
            return fold_layer(graph, &layer, mirror, odd);
    }
    return NULL;
}

bool pass_symmetry(Graph *graph) {
    return rewrite_once(graph, fold, NULL);
}
