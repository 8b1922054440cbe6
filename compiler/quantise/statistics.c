/* The table of statistics: see statistics.h. */
#include "compiler/quantise/statistics.h"

static void free_statistics(void *statistics) {
    for (StatisticsList list = 0; list < LIST_COUNT; list++)
        statistics_set_list(statistics, list, NULL, 0);
    g_free(statistics);
}

Calibration *calibration_new(void) {
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_statistics);
}

static void copy_entry(void *name, void *statistics, void *copy) {
    statistics_assign(calibration_entry(copy, name), statistics);
}

Calibration *calibration_copy(Calibration *calibration) {
    Calibration *copy = calibration_new();
    g_hash_table_foreach(calibration, copy_entry, copy);
    return copy;
}

GList *calibration_names(Calibration *calibration) {
    return g_list_sort(g_hash_table_get_keys(calibration), (GCompareFunc)strcmp);
}

Statistics *calibration_entry(Calibration *calibration, const char *name) {
    Statistics *statistics = g_hash_table_lookup(calibration, name);
    if (!statistics) {
        statistics = g_new0(Statistics, 1);
        g_hash_table_insert(calibration, g_strdup(name), statistics);
    }
    return statistics;
}

const Statistics *calibration_of(Calibration *calibration, const Node *node) {
    static const Statistics none = {0};
    const Statistics *statistics = g_hash_table_lookup(calibration, node_base(node)->name);
    return statistics ? statistics : &none;
}

void statistics_assign(Statistics *statistics, const Statistics *source) {
    Statistics old = *statistics;
    *statistics = *source;
    for (StatisticsList list = 0; list < LIST_COUNT; list++) {
        statistics->lists[list] = source->lists[list] ? g_array_copy(source->lists[list]) : NULL;
        statistics_set_list(&old, list, NULL, 0);
    }
}

void statistics_set_list(Statistics *statistics, StatisticsList list, const float *values,
                         int64_t count) {
    g_clear_pointer(&statistics->lists[list], g_array_unref);
    if (values && count > 0)
        statistics->lists[list] =
            g_array_append_vals(g_array_new(false, false, sizeof(float)), values, (guint)count);
}

float *statistics_list(const Statistics *statistics, StatisticsList list, int64_t count) {
    const GArray *values = statistics->lists[list];
    return values && values->len == count ? &g_array_index(values, float, 0) : NULL;
}

void statistics_drop_channels(Statistics *statistics) {
    for (StatisticsList list = LIST_LOWS; list <= LIST_SENSITIVITIES; list++)
        statistics_set_list(statistics, list, NULL, 0);
}

void statistics_set_range(Statistics *statistics, Interval range) {
    statistics->has_range = true;
    statistics->range = statistics->narrow = range;
    statistics->risk = statistics->tail = statistics->runs = 0;
    statistics_drop_channels(statistics);
}
