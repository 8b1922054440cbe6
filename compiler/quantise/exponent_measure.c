/* Measures how far apart the loud and the quiet rows of a family's first product lie. That decides
 * whether it gets exponents, and so comes before calibration proper, on a few of its runs. */
#include "compiler/graph/reference.h"
#include "compiler/quantise/exponent.h"
#include "compiler/quantise/families.h"
#include "compiler/quantise/nodes.h"
#include "compiler/quantise/runs.h"

#include <math.h>

enum { MEASURED_RUNS = 8, QUIET_PERCENTILE = 5 };

/* NOLINTNEXTLINE(readability-non-const-parameter): the hook's type lets it change the values */
static void collect_row_peaks(void *peaks_by_product, const Node *node, float *values) {
    GArray *peaks = g_hash_table_lookup(peaks_by_product, node);
    if (!peaks)
        return;
    int64_t length = node->shape.extents[node->shape.rank - 1];
    for (int64_t row = node_elements(node) / length; row-- > 0;) {
        float peak = 0;
        for (int64_t i = 0; i < length; i++)
            peak = MAX(peak, fabsf(values[row * length + i]));
        peak = is_sum_of_squares(node) ? sqrtf(peak) : peak;
        if (peak > 0 && isfinite(peak))
            g_array_append_val(peaks, peak);
    }
}

static int compare_floats(const void *first, const void *second) {
    return (*(const float *)first > *(const float *)second) -
           (*(const float *)first < *(const float *)second);
}

bool exponents_measure(Calibration *calibration, const Graph *graph, const GPtrArray *runs,
                       GError **error) {
    g_autoptr(Families) families = families_find(graph, NULL);
    g_autoptr(GHashTable) peaks_by_product =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    Node *last = NULL;
    for (guint i = 0; i < families->all->len; i++) {
        const Family *family = families->all->pdata[i];
        if (!family->pays)
            continue;
        last = family->products->pdata[0];
        g_hash_table_insert(peaks_by_product, last, g_array_new(false, false, sizeof(float)));
    }
    ReferenceHooks hooks = {.visit = collect_row_peaks, .user = peaks_by_product};
    int count = last ? MIN((int)runs->len, MEASURED_RUNS) : 0;
    for (int r = 0; r < count; r++) {
        g_autoptr(Reference) run = reference_start(graph, runs_sample(runs, r, count));
        if (!reference_advance(run, graph_node(graph, last->index + 1), &hooks, error))
            return false;
    }
    GRAPH_EACH_NODE (node, graph) {
        GArray *peaks = g_hash_table_lookup(peaks_by_product, node);
        if (!peaks || peaks->len == 0)
            continue;
        g_array_sort(peaks, compare_floats);
        calibration_entry(calibration, node->name)->row_peaks =
            (Interval){g_array_index(peaks, float, peaks->len / 100 * QUIET_PERCENTILE),
                       g_array_index(peaks, float, peaks->len - 1)};
    }
    return true;
}
