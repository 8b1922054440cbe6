/* Runs the graph as far as the last tensor of interest, and takes percentiles of samples. */
#include "compiler/quantise/prepare/spans.h"

#include "compiler/graph/reference.h"
#include "compiler/quantise/calibrate/runs.h"
#include "compiler/quantise/nodes.h"
#include "compiler/quantise/prepare/families.h"
#include "compiler/quantise/prepare/floating.h"

#include <math.h>

enum { MEASURED_RUNS = 8, SAMPLES_A_RUN = 4096, QUIET_ROW_PERCENTILE = 5, SMALL_PERCENTILE = 1 };

/* The samples, as arrays of floats, by the tensor that they are of. */
typedef struct {
    GHashTable *row_peaks, *magnitudes;
    int last_index;
} Samples;

static void keep(GArray *samples, float magnitude) {
    if (magnitude > 0 && counts_as_finite(magnitude))
        g_array_append_val(samples, magnitude);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the hook's type lets it change the values */
static void collect(void *user, const Node *node, float *values) {
    const Samples *samples = user;
    int64_t count = node_elements(node);
    GArray *magnitudes = g_hash_table_lookup(samples->magnitudes, node);
    for (int64_t i = 0; magnitudes && i < count; i += count / SAMPLES_A_RUN | 1)
        keep(magnitudes, fabsf(values[i]));
    GArray *peaks = g_hash_table_lookup(samples->row_peaks, node);
    int64_t length = peaks ? node->shape.extents[node->shape.rank - 1] : 0;
    for (int64_t first = 0; peaks && first < count; first += length) {
        float peak = 0;
        for (int64_t i = first; i < first + length; i++)
            peak = MAX(peak, fabsf(values[i]));
        keep(peaks, is_sum_of_squares(node) ? sqrtf(peak) : peak);
    }
}

static int compare_floats(const void *first, const void *second) {
    return (*(const float *)first > *(const float *)second) -
           (*(const float *)first < *(const float *)second);
}

static Interval from_percentile(GArray *samples, guint percentile) {
    g_array_sort(samples, compare_floats);
    return (Interval){g_array_index(samples, float, samples->len / 100 * percentile),
                      g_array_index(samples, float, samples->len - 1)};
}

static void watch(Samples *samples, GHashTable *table, Node *node) {
    g_hash_table_insert(table, node, g_array_new(false, false, sizeof(float)));
    samples->last_index = MAX(samples->last_index, node->index);
}

static void record(Calibration *calibration, const Graph *graph, const Samples *samples) {
    GRAPH_EACH_NODE (node, graph) {
        GArray *peaks = g_hash_table_lookup(samples->row_peaks, node);
        if (peaks && peaks->len > 0)
            calibration_entry(calibration, node->name)->row_peaks =
                from_percentile(peaks, QUIET_ROW_PERCENTILE);
        GArray *magnitudes = g_hash_table_lookup(samples->magnitudes, floating_argument(node));
        if (magnitudes && magnitudes->len > 0)
            calibration_entry(calibration, node->name)->span =
                from_percentile(magnitudes, SMALL_PERCENTILE);
    }
}

bool spans_measure(Calibration *calibration, const Graph *graph, const GPtrArray *runs,
                   GError **error) {
    g_autoptr(GHashTable) row_peaks =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    g_autoptr(GHashTable) magnitudes =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    Samples samples = {row_peaks, magnitudes, -1};
    g_autoptr(Families) families = families_find(graph);
    for (guint i = 0; i < families->all->len; i++) {
        const Family *family = families->all->pdata[i];
        if (family->pays)
            watch(&samples, row_peaks, family->products->pdata[0]);
    }
    GRAPH_EACH_NODE (node, graph)
        if (floating_argument(node))
            watch(&samples, magnitudes, floating_argument(node));

    ReferenceHooks hooks = {.visit = collect, .user = &samples};
    int count = samples.last_index >= 0 ? MIN((int)runs->len, MEASURED_RUNS) : 0;
    for (int r = 0; r < count; r++) {
        g_autoptr(Reference) run = reference_start(graph, runs_sample(runs, r, count));
        if (!reference_advance(run, graph_node(graph, samples.last_index + 1), &hooks, error))
            return false;
    }
    record(calibration, graph, &samples);
    return true;
}
