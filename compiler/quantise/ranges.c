/* A range file maps each tensor's name to [low, high], or to a list of such pairs. What else
 * calibration learnt goes under keys of the form "name#note", also as pairs, so that other tools
 * can read the file and ours can repeat a compilation from it. */
#include "compiler/quantise/ranges.h"

#include "compiler/quantise/names.h"
#include "compiler/quantise/nodes.h"
#include "isa/words.h"

#include <jansson.h>
#include <string.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_t, json_decref)

typedef enum { NOTE_NARROW, NOTE_SENSITIVITY, NOTE_GRID, NOTE_MEANS, NOTE_ROWS, NOTE_NONE } Note;
static const char *const NOTE_NAMES[] = {"#8-bit", "#sensitivity", "#grid", "#means", "#row-peaks"};
static const guint NOTE_PAIRS[] = {2, 2, 1, 0, 1, 0}; /* 0 for any number */

/* The length of the comment that starts `at`, or 0. One that never ends is left for the parser. */
static size_t comment_length(const char *at) {
    if (*at == '#' || strncmp(at, "//", 2) == 0)
        return strcspn(at, "\r\n");
    const char *end = strncmp(at, "/*", 2) == 0 ? strstr(at + 2, "*/") : NULL;
    return end ? (size_t)(end - at) + 2 : 0;
}

/* Turns a byte-order mark and comments into spaces, so that errors keep their line numbers. */
static void blank_extras(char *text) {
    if (g_str_has_prefix(text, "\xEF\xBB\xBF"))
        memset(text, ' ', 3);
    bool quoted = false;
    for (char *at = text; *at; at++) {
        size_t length = quoted ? 0 : comment_length(at);
        for (size_t i = 0; i < length; i++)
            at[i] = at[i] == '\n' ? '\n' : ' ';
        if (*at == '"')
            quoted = !quoted;
        else if (quoted && at[0] == '\\' && at[1])
            at++;
        else if (!quoted && *at == '/')
            return; /* it is no JSON */
    }
}

static bool read_pair(const json_t *value, GArray *pairs) {
    const json_t *low = json_array_get(value, 0);
    const json_t *high = json_array_get(value, 1);
    Interval pair = {(float)CLAMP(json_number_value(low), -FLT_MAX, FLT_MAX),
                     (float)CLAMP(json_number_value(high), -FLT_MAX, FLT_MAX)};
    g_array_append_val(pairs, pair);
    return json_array_size(value) == 2 && json_is_number(low) && json_is_number(high) &&
           pair.low <= pair.high && interval_peak(pair) < FLT_MAX;
}

static bool read_pairs(const json_t *value, GArray *pairs) {
    if (!json_is_array(json_array_get(value, 0)))
        return read_pair(value, pairs);
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!read_pair(json_array_get(value, i), pairs))
            return false;
    return true;
}

static Note note_of(const char *key) {
    const char *suffix = strrchr(key, '#');
    Note note = 0;
    while (note < NOTE_NONE && !(suffix && g_ascii_strcasecmp(suffix, NOTE_NAMES[note]) == 0))
        note++;
    return note;
}

static void take_pairs(Statistics *statistics, Note note, const Interval *pairs, guint count) {
    switch (note) {
    case NOTE_NONE:
        statistics->has_range = true;
        statistics->range = pairs[0];
        for (guint i = 1; i < count; i++)
            statistics->range = interval_union(statistics->range, pairs[i]);
        statistics->narrow = statistics->range;
        break;
    case NOTE_NARROW: /* of the range as it was saved: one that was edited since means itself */
        if (pairs[0].low == statistics->range.low && pairs[0].high == statistics->range.high)
            statistics->narrow = pairs[1];
        break;
    case NOTE_SENSITIVITY:
        statistics->has_sensitivity = true;
        statistics->sensitivity = MAX(pairs[0].high, 0);
        statistics->weight_sensitivity = MAX(pairs[1].high, 0);
        break;
    case NOTE_GRID:
        if (pairs[0].high == 1 ||
            (pairs[0].high == PCM_STEP && interval_peak(statistics->range) <= 1))
            statistics->grid = pairs[0].high;
        break;
    case NOTE_MEANS:
        g_clear_pointer(&statistics->means, g_array_unref);
        statistics->means = g_array_new(false, false, sizeof(float));
        for (guint i = 0; i < count; i++)
            g_array_append_vals(statistics->means, &(float){(float)pairs[i].low}, 1);
        break;
    case NOTE_ROWS: statistics->row_peaks = pairs[0]; break;
    }
}

/* Reads either the ranges or the notes, which depend on them. */
static bool read_entries(Calibration *ranges, json_t *root, bool notes, GError **error) {
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(root, key, value) {
        Note note = note_of(key);
        if ((note != NOTE_NONE) != notes)
            continue;
        g_autoptr(GArray) pairs = g_array_new(false, false, sizeof(Interval));
        if (!read_pairs(value, pairs))
            return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                              "'%s' must be [low, high] with low <= high, or a list of such pairs",
                              key);
        if (NOTE_PAIRS[note] && pairs->len != NOTE_PAIRS[note])
            return gpnpu_fail(error, GPNPU_ERROR_INPUT, "'%s' must have %u pairs", key,
                              NOTE_PAIRS[note]);
        g_autofree char *name =
            g_strndup(key, strlen(key) - (notes ? strlen(NOTE_NAMES[note]) : 0));
        take_pairs(calibration_entry(ranges, name), note, &g_array_index(pairs, Interval, 0),
                   pairs->len);
    }
    return true;
}

static bool parse_into(Calibration *ranges, const char *text, size_t length, GError **error) {
    if (length > RANGES_MAX_BYTES)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "a range file may have at most %d MB",
                          RANGES_MAX_BYTES >> 20);
    if (length > 0 && memchr(text, 0, length))
        return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                          "a range file must be JSON text, saved as UTF-8");
    g_autofree char *plain = g_strndup(length > 0 ? text : "", length);
    blank_extras(plain);
    json_error_t problem;
    g_autoptr(json_t) root =
        json_loads(plain, JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, &problem);
    if (!root)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "line %d: %s", problem.line, problem.text);
    if (json_object_size(root) == 0)
        return gpnpu_fail(
            error, GPNPU_ERROR_INPUT,
            "a range file maps tensors' names to [low, high], and this one names none");
    return read_entries(ranges, root, false, error) && read_entries(ranges, root, true, error);
}

Calibration *ranges_parse(const char *text, size_t length, const char *file_name, GError **error) {
    g_autoptr(GHashTable) ranges = calibration_new();
    if (parse_into(ranges, text, length, error))
        return g_steal_pointer(&ranges);
    g_prefix_error(error, "%s: ", file_name);
    return NULL;
}

Calibration *ranges_load(const char *path, GError **error) {
    g_autoptr(GBytes) bytes = gpnpu_file_load(path, RANGES_MAX_BYTES, error);
    return bytes ? ranges_parse(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), path, error)
                 : NULL;
}

static json_t *pair_json(double low, double high) {
    return json_pack("[ff]", low, high);
}

/* One entry a line, for people who edit them. Takes `value`. */
static void print_entry(GString *text, const char *name, const char *note, json_t *value) {
    g_autofree char *joined = g_strconcat(name, note, NULL);
    g_autofree char *key = g_utf8_make_valid(joined, -1);
    g_autoptr(json_t) entry = json_pack("{so}", key, value);
    g_autofree char *line = json_dumps(entry, JSON_EMBED | JSON_REAL_PRECISION(9));
    g_string_append_printf(text, "%s\n  %s", text->len > 1 ? "," : "", line);
}

static void print_notes(GString *text, const char *name, const Statistics *statistics) {
    Interval range = statistics->range;
    Interval narrow = statistics->narrow;
    if (narrow.low != range.low || narrow.high != range.high)
        print_entry(text, name, NOTE_NAMES[NOTE_NARROW],
                    json_pack("[oo]", pair_json(range.low, range.high),
                              pair_json(narrow.low, narrow.high)));
    if (statistics->has_sensitivity)
        print_entry(text, name, NOTE_NAMES[NOTE_SENSITIVITY],
                    json_pack("[oo]", pair_json(0, statistics->sensitivity),
                              pair_json(0, statistics->weight_sensitivity)));
    if (statistics->grid > 0)
        print_entry(text, name, NOTE_NAMES[NOTE_GRID], pair_json(0, statistics->grid));
    if (statistics->row_peaks.high > 0)
        print_entry(text, name, NOTE_NAMES[NOTE_ROWS],
                    pair_json(statistics->row_peaks.low, statistics->row_peaks.high));
    if (statistics->means) {
        json_t *means = json_array();
        for (guint i = 0; i < statistics->means->len; i++) {
            float mean = g_array_index(statistics->means, float, i);
            json_array_append_new(means, pair_json(mean, mean));
        }
        print_entry(text, name, NOTE_NAMES[NOTE_MEANS], means);
    }
}

static GList *sorted_names(Calibration *calibration) {
    return g_list_sort(g_hash_table_get_keys(calibration), (GCompareFunc)strcmp);
}

char *ranges_print(Calibration *calibration, const Graph *graph) {
    GString *text = g_string_new("{");
    GRAPH_EACH_NODE (node, graph) {
        const Statistics *statistics = g_hash_table_lookup(calibration, node->name);
        if (statistics && statistics->has_range)
            print_entry(text, node->name, "",
                        pair_json(statistics->range.low, statistics->range.high));
    }
    g_autoptr(GList) names = sorted_names(calibration);
    for (const GList *name = names; name; name = name->next)
        print_notes(text, name->data, g_hash_table_lookup(calibration, name->data));
    g_string_append(text, "\n}\n");
    return g_string_free(text, false);
}

static void override(Statistics *statistics, const Statistics *given) {
    if (given->has_range) {
        statistics->has_range = true;
        statistics->range = given->range;
        statistics->narrow = given->narrow;
    }
    if (given->has_sensitivity) {
        statistics->has_sensitivity = true;
        statistics->sensitivity = given->sensitivity;
        statistics->weight_sensitivity = given->weight_sensitivity;
    }
    if (given->grid > 0 || interval_peak(given->range) > 1)
        statistics->grid = given->grid;
    if (given->means)
        statistics_set_means(statistics, given->means);
    if (given->row_peaks.high > 0)
        statistics->row_peaks = given->row_peaks;
}

void ranges_override(Calibration *calibration, Calibration *given) {
    GHashTableIter entries;
    void *name = NULL;
    void *statistics = NULL;
    g_hash_table_iter_init(&entries, given);
    while (g_hash_table_iter_next(&entries, &name, &statistics))
        override(calibration_entry(calibration, name), statistics);
}

void ranges_override_row_peaks(Calibration *calibration, Calibration *given, const Graph *graph) {
    if (g_hash_table_size(given) == 0)
        return;
    g_autoptr(Names) known = names_new(graph, graph, NULL);
    g_autoptr(GList) keys = sorted_names(given);
    for (const GList *key = keys; key; key = key->next) {
        const Statistics *statistics = g_hash_table_lookup(given, key->data);
        const char *name = names_spell(known, key->data, NULL);
        if (name && statistics->row_peaks.high > 0)
            calibration_entry(calibration, name)->row_peaks = statistics->row_peaks;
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
        const Statistics *source = g_hash_table_lookup(matched, node_base(node->inputs[0])->name);
        if (source && source->has_range)
            override(calibration_entry(matched, node->name),
                     &(Statistics){true, .range = source->range, .narrow = source->range});
    }
}

Calibration *ranges_match(Calibration *given, const Graph *graph, const Graph *model,
                          const GPtrArray *model_names, GError **error) {
    g_autoptr(GHashTable) matched = calibration_new();
    g_autoptr(Names) known = names_new(graph, model, model_names);
    g_autoptr(GList) keys = sorted_names(given);
    bool is_of_model = keys == NULL;
    /* Our own names go first, so that a line added under the model's name has the last word. */
    for (int own = 1; own >= 0; own--) {
        for (const GList *key = keys; key; key = key->next) {
            const Statistics *statistics = g_hash_table_lookup(given, key->data);
            /* With notes it is ours, though perhaps of a tensor that other options made. */
            bool noted = statistics->has_sensitivity || !statistics->has_range;
            if (noted != own)
                continue;
            const char *name = names_spell(known, key->data, noted ? NULL : error);
            if (!name && !noted)
                return NULL;
            is_of_model |= name != NULL;
            const Node *node = name ? holder_of(names_find(known, name, false)) : NULL;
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
