/* Weights that are rounded to 8 bits leak a frame's loud bins into its quiet ones, by the same
 * amount for every sample, however little the window lets that sample count. So the window goes
 * onto the rows, which have bits to spare, and every column of the weights fills its range. For a
 * Hamming window that takes 4 dB off the leak. */
#include "compiler/quantise/prepare/taper.h"

#include "compiler/graph/build.h"
#include "compiler/passes/reading.h"
#include "compiler/quantise/nodes.h"

#include <math.h>

/* The multiplication pays where it leaves at most this share of the leak. */
static const double MOST_LEAK_LEFT = 0.6;
static const float LEAST_FACTOR = 1.0F / 256;

static bool read_the_same_rows(const GPtrArray *products) {
    const Node *first = products->pdata[0];
    Reading rows = reading_of(first->inputs[0]);
    for (guint i = 0; i < products->len; i++) {
        const Node *product = products->pdata[i];
        Reading own = reading_of(product->inputs[0]);
        if (!reading_equal(&rows, &own) ||
            node_weight_columns(product) != last_extent(first->inputs[0]))
            return false;
    }
    return true;
}

/* How far each column gets towards the peak of any row. */
static float *column_peaks(const GPtrArray *products, int64_t columns) {
    float *peaks = g_new0(float, columns);
    for (guint i = 0; i < products->len; i++) {
        const Node *product = products->pdata[i];
        for (int64_t row = 0; row < node_weight_rows(product); row++) {
            const float *weights = product->inputs[1]->data + row * columns;
            float peak = FLT_MIN;
            for (int64_t k = 0; k < columns; k++)
                peak = MAX(peak, fabsf(weights[k]));
            for (int64_t k = 0; k < columns; k++)
                peaks[k] = MAX(MAX(peaks[k], fabsf(weights[k]) / peak), LEAST_FACTOR);
        }
    }
    return peaks;
}

/* Goes beneath the movers, so that it fuses with the maps that scale the rows. */
static Node *tapered(Graph *graph, Node *rows, const float *window, double bound) {
    Reading reading = reading_of(rows);
    if (reading.base != rows && reading_is_reshape(&reading) &&
        last_extent(reading.base) == last_extent(rows))
        return graph_reshape(graph, tapered(graph, reading.base, window, bound), &rows->shape);
    if (rows->operation == OP_CONCAT && rows->axis == rows->shape.rank - 1) {
        g_autofree Node **inputs = g_new(Node *, rows->input_count);
        for (int i = 0; i < rows->input_count; window += last_extent(rows->inputs[i++]))
            inputs[i] = tapered(graph, rows->inputs[i], window, bound);
        return graph_concat(graph, rows->axis, rows->input_count, inputs);
    }
    Node *product =
        graph_binary(graph, MAP_MUL, rows, graph_constant(graph, SHAPE(last_extent(rows)), window));
    if (product->operation == OP_MAP)
        set_bounds(product, -bound, bound);
    return product;
}

void taper_rows(Graph *graph, const GPtrArray *products, double bound) {
    if (!read_the_same_rows(products))
        return;
    Node *first = products->pdata[0];
    int64_t columns = node_weight_columns(first);
    g_autofree float *window = column_peaks(products, columns);
    double left = 0;
    for (int64_t k = 0; k < columns; k++)
        left += window[k] * window[k] / (double)columns;
    if (left > MOST_LEAK_LEFT)
        return;
    Node *rows = tapered(graph, first->inputs[0], window, bound);
    for (guint i = 0; i < products->len; i++) {
        Node *product = products->pdata[i];
        product->inputs[0] = graph_reshape(graph, rows, &product->inputs[0]->shape);
        product->inputs[1] = graph_binary(graph, MAP_DIV, product->inputs[1],
                                          graph_constant(graph, SHAPE(columns), window));
    }
}
