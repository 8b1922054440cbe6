/* A name is the model's, or one that a compilation made up. Those have numbers in them that other
 * options, another length of input or another version may change, so they also match by their
 * order. */
#include "compiler/quantise/given.h"

#include "compiler/quantise/names.h"
#include "compiler/quantise/nodes.h"
#include "compiler/quantise/prepare/floating.h"

static void override_early(Statistics *statistics, const Statistics *given, bool with_spans) {
    if (given->grid == 1 || given->grid == PCM_STEP || given->grid == PIXEL_STEP)
        statistics->grid = given->grid;
    if (given->mask != 0)
        statistics->mask = given->mask;
    if (given->axis > 0)
        statistics->axis = given->axis;
    if (with_spans && given->row_peaks.high > 0)
        statistics->row_peaks = given->row_peaks;
    if (with_spans && given->span.high > 0)
        statistics->span = given->span;
}

static void override(Statistics *statistics, const Statistics *given) {
    if (given->has_range) {
        statistics_set_range(statistics, given->range);
        statistics->narrow = given->narrow;
        statistics->risk = given->risk;
        statistics->tail = given->tail;
        statistics->runs = given->runs;
    }
    if (given->has_sensitivity) {
        statistics->has_sensitivity = true;
        statistics->sensitivity = given->sensitivity;
        statistics->weight_sensitivity = given->weight_sensitivity;
        statistics->peak_sensitivity = given->peak_sensitivity;
        statistics->coherence = given->coherence;
    }
    if (given->strictness > 0)
        statistics->strictness = given->strictness;
    for (StatisticsList list = 0; list < LIST_COUNT; list++)
        if (given->lists[list])
            statistics_set_list(statistics, list, &g_array_index(given->lists[list], float, 0),
                                given->lists[list]->len);
    override_early(statistics, given, true);
}

static void override_entry(void *name, void *given, void *calibration) {
    override(calibration_entry(calibration, name), given);
}

void given_override(Calibration *calibration, Calibration *matched) {
    g_hash_table_foreach(matched, override_entry, calibration);
}

/* The last number that was made up for it, or -1. */
static gint64 number_of(const char *name) {
    const char *mark = strrchr(name, '~');
    return mark && g_ascii_isdigit(mark[1]) ? g_ascii_strtoll(mark + 1, NULL, 10) : -1;
}

static int compare_numbers(const void *first, const void *second) {
    gint64 one = number_of(*(const char *const *)first);
    gint64 other = number_of(*(const char *const *)second);
    return (one > other) - (one < other);
}

/* The stem of a name such as "a~12.dots~40" has none of its numbers. */
static void add_by_stem(GHashTable *by_stem, const char *name) {
    if (number_of(name) < 0)
        return;
    GString *stem = g_string_new(NULL);
    for (const char *at = name; *at; at += 1 + (*at == '~' ? strspn(at + 1, "0123456789") : 0))
        g_string_append_c(stem, g_ascii_tolower(*at));
    GPtrArray *names = g_hash_table_lookup(by_stem, stem->str);
    names = names ? g_ptr_array_ref(names) : g_ptr_array_new();
    g_ptr_array_add(names, (char *)name);
    g_hash_table_insert(by_stem, g_string_free(stem, FALSE), names);
}

static GHashTable *stem_table_new(void) {
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
                                 (GDestroyNotify)g_ptr_array_unref);
}

typedef enum {
    MEASURED_EARLY,    /* the tensors that may have row peaks or a span */
    MEASURED_COMPUTED, /* those that have ranges in any version's file */
    MEASURED_ALL,      /* and the tables that element-wise steps read, which have them in ours */
} Measured;

static GHashTable *our_names(const Graph *graph, Measured measured) {
    GHashTable *by_stem = stem_table_new();
    g_autofree bool *is_mapped = g_new0(bool, graph->nodes->len);
    GRAPH_EACH_NODE (node, graph)
        for (int i = 0; node->operation == OP_MAP && i < node->input_count; i++)
            is_mapped[node_base(node->inputs[i])->index] = true;
    GRAPH_EACH_NODE (node, graph) {
        bool counts = node->operation != OP_VIEW;
        if (measured == MEASURED_EARLY)
            counts = node_is_product(node) || floating_argument(node);
        else if (node->operation == OP_CONSTANT)
            counts = measured == MEASURED_ALL && is_mapped[node->index] && node_elements(node) > 1;
        if (counts)
            add_by_stem(by_stem, node->name);
    }
    return by_stem;
}

static GHashTable *their_names(Calibration *given, bool early) {
    GHashTable *by_stem = stem_table_new();
    GHashTableIter entries;
    g_hash_table_iter_init(&entries, given);
    for (void *name, *entry; g_hash_table_iter_next(&entries, &name, &entry);) {
        const Statistics *statistics = entry;
        if (early ? statistics->row_peaks.high > 0 || statistics->span.high > 0
                  : statistics->has_range || statistics->has_sensitivity)
            add_by_stem(by_stem, name);
    }
    return by_stem;
}

static bool has_all_names(const Graph *graph, const GPtrArray *names) {
    for (guint i = 0; i < names->len; i++)
        if (!graph_find(graph, names->pdata[i]))
            return false;
    return true;
}

/* Our name for each made-up one of `given`, where both sides have equally many of its stem. Where
 * they have not, and some of those names are not ours, any that is ours is so by chance: NULL. */
static GHashTable *renumber(Calibration *given, const Graph *graph, bool early) {
    g_autoptr(GHashTable) theirs = their_names(given, early);
    g_autoptr(GHashTable) ours = our_names(graph, early ? MEASURED_EARLY : MEASURED_ALL);
    g_autoptr(GHashTable) fewer = our_names(graph, early ? MEASURED_EARLY : MEASURED_COMPUTED);
    GHashTable *renumbered = g_hash_table_new(g_str_hash, g_str_equal);
    GHashTableIter stems;
    g_hash_table_iter_init(&stems, theirs);
    for (void *stem, *names; g_hash_table_iter_next(&stems, &stem, &names);) {
        GPtrArray *old = names, *new = g_hash_table_lookup(ours, stem);
        if (!new || new->len != old->len)
            new = g_hash_table_lookup(fewer, stem);
        bool matches = new &&new->len == old->len;
        if (!matches && has_all_names(graph, old))
            continue;
        g_ptr_array_sort(old, compare_numbers);
        if (matches)
            g_ptr_array_sort(new, compare_numbers);
        for (guint i = 0; i < old->len; i++)
            g_hash_table_insert(renumbered, old->pdata[i], matches ? new->pdata[i] : NULL);
    }
    return renumbered;
}

/* The name that a key stands for, or NULL. With an `error`, it is one that the user typed. */
static const char *spell(const Names *known, GHashTable *renumbered, const char *key,
                         GError **error) {
    void *name = NULL;
    bool is_settled =
        g_hash_table_lookup_extended(renumbered, key, NULL, &name) && (name || !error);
    return is_settled ? name : names_spell(known, key, error);
}

void given_override_early(Calibration *calibration, Calibration *given, const Graph *graph,
                          bool with_spans) {
    if (g_hash_table_size(given) == 0)
        return;
    g_autoptr(Names) known = names_new(graph, graph, NULL);
    g_autoptr(GHashTable) renumbered = renumber(given, graph, true);
    g_autoptr(GList) keys = calibration_names(given);
    for (const GList *key = keys; key; key = key->next) {
        const Statistics *statistics = g_hash_table_lookup(given, key->data);
        const char *name = spell(known, renumbered, key->data, NULL);
        if (name)
            override_early(calibration_entry(calibration, name), statistics, with_spans);
    }
}

/* A view's range is that of the tensor behind it, if it shows all of that. */
static const Node *holder_of(const Node *node) {
    return node && node_elements(node) >= node_elements(node_base(node)) ? node_base(node) : NULL;
}

/* A copy that we made has no name in other people's files. */
static void extend_to_copies(Calibration *matched, const Graph *graph) {
    GRAPH_EACH_NODE (node, graph) {
        if (!node_is_map(node, MAP_COPY) || g_hash_table_contains(matched, node->name))
            continue;
        const Statistics *source = calibration_of(matched, node->inputs[0]);
        if (source->has_range)
            statistics_set_range(calibration_entry(matched, node->name), source->range);
    }
}

Calibration *given_match(Calibration *given, const Graph *graph, const Graph *model,
                         const GPtrArray *model_names, GError **error) {
    g_autoptr(GHashTable) matched = calibration_new();
    g_autoptr(Names) known = names_new(graph, model, model_names);
    g_autoptr(GHashTable) renumbered = renumber(given, graph, false);
    g_autoptr(GList) keys = calibration_names(given);
    bool is_of_model = keys == NULL;
    /* Our own names go first, so that a line added under the model's name has the last word. */
    for (int own = 1; own >= 0; own--) {
        for (const GList *key = keys; key; key = key->next) {
            const Statistics *statistics = g_hash_table_lookup(given, key->data);
            /* With notes it is ours, though perhaps of a tensor that other options made. */
            bool noted = statistics->has_sensitivity || !statistics->has_range;
            if (noted != own)
                continue;
            const char *name = spell(known, renumbered, key->data, noted ? NULL : error);
            if (!name && !noted)
                return NULL;
            is_of_model |= name != NULL;
            const Node *found = name ? names_find(known, name, false) : NULL;
            /* The parts of an output are kept under its own name, even that of a view. */
            const Node *node = statistics->has_range ? holder_of(found) : found;
            if (node)
                override(calibration_entry(matched, node->name), statistics);
        }
    }
    if (!is_of_model) {
        gpnpu_fail(error, GPNPU_ERROR_INPUT, "it names none of this model's tensors");
        return NULL;
    }
    extend_to_copies(matched, graph);
    return g_steal_pointer(&matched);
}
