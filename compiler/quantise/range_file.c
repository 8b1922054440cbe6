/* A range file maps each tensor's name to [low, high], or to a list of such pairs. What else
 * calibration learnt goes under keys of the form "name#note", also as pairs, so that other tools
 * can read the file and ours can repeat a compilation from it. */
#include "compiler/quantise/range_file.h"

#include "isa/metadata.h"

#include <string.h>

typedef enum {
    FORM_NUMBERS,  /* a pair for each, from 0 to it */
    FORM_INTERVAL, /* one pair */
    FORM_LIST,     /* a pair for each value, which stands in it twice */
    FORM_NARROW,   /* the range as it was saved, and `narrow` */
} Form;

typedef struct {
    const char *name;
    Form form;
    guint pairs;      /* 0 for any number */
    size_t places[3]; /* in Statistics, or for a list, which */
} Note;

#define AT(member) offsetof(Statistics, member)
/* FORM_NARROW comes last, since it may drop what others have read. */
static const Note NOTES[] = {
    {"#sensitivity", FORM_NUMBERS, 2, {AT(sensitivity), AT(weight_sensitivity)}},
    {"#saturation", FORM_NUMBERS, 2, {AT(peak_sensitivity), AT(coherence)}},
    {"#tail", FORM_NUMBERS, 3, {AT(tail), AT(risk), AT(runs)}},
    {"#grid", FORM_NUMBERS, 1, {AT(grid)}},
    {"#mask", FORM_NUMBERS, 1, {AT(mask)}},
    {"#axis", FORM_NUMBERS, 1, {AT(axis)}},
    {"#strictness", FORM_NUMBERS, 1, {AT(strictness)}},
    {"#row-peaks", FORM_INTERVAL, 1, {AT(row_peaks)}},
    {"#span", FORM_INTERVAL, 1, {AT(span)}},
    {"#lows", FORM_LIST, 0, {LIST_LOWS}},
    {"#highs", FORM_LIST, 0, {LIST_HIGHS}},
    {"#sensitivities", FORM_LIST, 0, {LIST_SENSITIVITIES}},
    {"#means", FORM_LIST, 0, {LIST_MEANS}},
    {"#variances", FORM_LIST, 0, {LIST_VARIANCES}},
    {"#tap-feedback", FORM_LIST, 0, {LIST_TAP_FEEDBACK}},
    {"#channel-feedback", FORM_LIST, 0, {LIST_CHANNEL_FEEDBACK}},
    {"#parts", FORM_LIST, 0, {LIST_PARTS}},
    {"#8-bit", FORM_NARROW, 2, {0}},
};
static const Note *const NOTES_END = NOTES + G_N_ELEMENTS(NOTES);

static void *place_of(const Statistics *statistics, const Note *note, guint index) {
    return (char *)statistics + note->places[index];
}

/* The length of the comment that starts `at`, or 0. One that never ends is left for the parser. */
static size_t comment_length(const char *at) {
    if (*at == '#' || strncmp(at, "//", 2) == 0)
        return strcspn(at, "\n");
    const char *end = strncmp(at, "/*", 2) == 0 ? strstr(at + 2, "*/") : NULL;
    return end ? (size_t)(end - at) + 2 : 0;
}

/* Turns comments into spaces, so that errors keep their line numbers. */
static void blank_comments(char *text) {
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

static const Note *note_of(const char *key) {
    const char *suffix = strrchr(key, '#');
    for (const Note *note = NOTES; suffix && note < NOTES_END; note++)
        if (g_ascii_strcasecmp(suffix, note->name) == 0)
            return note;
    return NULL;
}

static void take_range(Statistics *statistics, const Interval *pairs, guint count) {
    statistics->has_range = true;
    statistics->range = pairs[0];
    for (guint i = 1; i < count; i++)
        statistics->range = interval_union(statistics->range, pairs[i]);
    statistics->narrow = statistics->range;
}

static void take_list(Statistics *statistics, const Note *note, const Interval *pairs,
                      guint count) {
    g_autofree float *values = g_new(float, count);
    for (guint i = 0; i < count; i++)
        values[i] = (float)pairs[i].low;
    statistics_set_list(statistics, (StatisticsList)note->places[0], values, count);
}

static void take_note(Statistics *statistics, const Note *note, const Interval *pairs,
                      guint count) {
    statistics->has_sensitivity |= note->places[0] == AT(sensitivity) && note->form == FORM_NUMBERS;
    switch (note->form) {
    case FORM_NUMBERS:
        for (guint i = 0; i < count; i++)
            *(double *)place_of(statistics, note, i) =
                note->places[i] == AT(mask) && pairs[i].low < 0 ? pairs[i].low
                                                                : MAX(pairs[i].high, 0);
        break;
    case FORM_INTERVAL: *(Interval *)place_of(statistics, note, 0) = pairs[0]; break;
    case FORM_LIST: take_list(statistics, note, pairs, count); break;
    case FORM_NARROW: /* a range that was edited since means itself */
        if (pairs[0].low == statistics->range.low && pairs[0].high == statistics->range.high)
            statistics->narrow = pairs[1];
        else
            statistics_set_range(statistics, statistics->range);
        break;
    }
}

/* Reads the entries of one note or, where that is NULL, the ranges. */
static bool read_entries(Calibration *ranges, json_t *root, const Note *note, GError **error) {
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(root, key, value) {
        if (note_of(key) != note)
            continue;
        g_autoptr(GArray) pairs = g_array_new(false, false, sizeof(Interval));
        if (!read_pairs(value, pairs))
            return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                              "'%s' must be [low, high] with low <= high, or a list of such pairs",
                              key);
        if (note && note->pairs && pairs->len != note->pairs)
            return gpnpu_fail(error, GPNPU_ERROR_INPUT, "'%s' must have %u pairs", key,
                              note->pairs);
        g_autofree char *name = g_strndup(key, strlen(key) - (note ? strlen(note->name) : 0));
        const Interval *first = &g_array_index(pairs, Interval, 0);
        if (note)
            take_note(calibration_entry(ranges, name), note, first, pairs->len);
        else
            take_range(calibration_entry(ranges, name), first, pairs->len);
    }
    return true;
}

static bool parse_into(Calibration *ranges, char *text, GError **error) {
    blank_comments(text);
    json_error_t problem;
    g_autoptr(json_t) root =
        json_loads(text, JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, &problem);
    if (!root)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "line %d: %s", problem.line, problem.text);
    if (json_object_size(root) == 0)
        return gpnpu_fail(
            error, GPNPU_ERROR_INPUT,
            "a range file maps tensors' names to [low, high], and this one names none");
    bool read = read_entries(ranges, root, NULL, error);
    for (const Note *note = NOTES; read && note < NOTES_END; note++)
        read = read_entries(ranges, root, note, error);
    return read;
}

Calibration *range_file_parse(const char *bytes, size_t length, const char *file_name,
                              GError **error) {
    g_autofree char *text = gpnpu_text_decode(bytes, length, file_name, error);
    if (!text)
        return NULL;
    g_autoptr(GHashTable) ranges = calibration_new();
    if (parse_into(ranges, text, error))
        return g_steal_pointer(&ranges);
    g_prefix_error(error, "%s: ", file_name);
    return NULL;
}

Calibration *range_file_load(const char *path, GError **error) {
    g_autoptr(GBytes) bytes = gpnpu_file_load(path, RANGE_FILE_MAX_BYTES, error);
    return bytes ? range_file_parse(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), path,
                                    error)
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

static void append_pair(json_t *pairs, double low, double high, bool *says_anything) {
    json_array_append_new(pairs, pair_json(low, high));
    *says_anything |= low != 0 || high != 0;
}

static void print_note(GString *text, const char *name, const Statistics *statistics,
                       const Note *note) {
    g_autoptr(json_t) pairs = json_array();
    bool wanted = note->places[0] == AT(sensitivity) && note->form == FORM_NUMBERS &&
                  statistics->has_sensitivity;
    const GArray *list = note->form == FORM_LIST ? statistics->lists[note->places[0]] : NULL;
    for (guint i = 0; list && i < list->len; i++, wanted = true)
        append_pair(pairs, g_array_index(list, float, i), g_array_index(list, float, i), &wanted);
    for (guint i = 0; note->form == FORM_NUMBERS && i < note->pairs; i++) {
        double number = *(const double *)place_of(statistics, note, i);
        append_pair(pairs, MIN(number, 0), MAX(number, 0), &wanted);
    }
    if (note->form == FORM_INTERVAL) {
        const Interval *interval = place_of(statistics, note, 0);
        append_pair(pairs, interval->low, interval->high, &wanted);
    } else if (note->form == FORM_NARROW && statistics->runs > 0) {
        append_pair(pairs, statistics->range.low, statistics->range.high, &wanted);
        append_pair(pairs, statistics->narrow.low, statistics->narrow.high, &wanted);
        wanted = true;
    }
    if (wanted)
        print_entry(text, name, note->name,
                    json_incref(note->pairs == 1 ? json_array_get(pairs, 0) : pairs));
}

char *range_file_print(Calibration *calibration, const Graph *graph) {
    GString *text = g_string_new("{");
    GRAPH_EACH_NODE (node, graph) {
        const Statistics *statistics = g_hash_table_lookup(calibration, node->name);
        if (statistics && statistics->has_range)
            print_entry(text, node->name, "",
                        pair_json(statistics->range.low, statistics->range.high));
    }
    g_autoptr(GList) names = calibration_names(calibration);
    for (const GList *name = names; name; name = name->next)
        for (const Note *note = NOTES; note < NOTES_END; note++)
            print_note(text, name->data, g_hash_table_lookup(calibration, name->data), note);
    g_string_append(text, "\n}\n");
    return g_string_free(text, false);
}
