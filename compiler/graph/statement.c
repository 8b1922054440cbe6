/* The words and attributes of a line of IR text: see statement.h. */
#include "compiler/graph/statement.h"

#include "compiler/graph/graph.h"

#include <inttypes.h>
#include <math.h>

void statement_init(Statement *statement, char *line) {
    *statement = (Statement){g_ptr_array_new(), g_hash_table_new(g_str_hash, g_str_equal), NULL};
    line[strcspn(line, "#")] = '\0';
    char *rest = NULL;
    for (char *word = strtok_r(line, " \t\r", &rest); word; word = strtok_r(NULL, " \t\r", &rest)) {
        char *equals = strchr(word, '=');
        if (!equals || equals == word) {
            g_ptr_array_add(statement->words, word);
            continue;
        }
        *equals = '\0';
        if (!g_hash_table_insert(statement->attributes, word, equals + 1))
            statement_fail(statement, "%.40s is given twice", word);
    }
}

void statement_clear(Statement *statement) {
    g_ptr_array_unref(statement->words);
    g_hash_table_unref(statement->attributes);
    g_free(statement->problem);
}

void *statement_fail(Statement *statement, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (!statement->problem)
        statement->problem = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return NULL;
}

void statement_finish(Statement *statement) {
    g_autoptr(GList) keys = g_hash_table_get_keys(statement->attributes);
    if (keys)
        statement_fail(statement, "%.40s= means nothing here", (const char *)keys->data);
}

const char *statement_next_word(Statement *statement) {
    return statement->words->len ? g_ptr_array_remove_index(statement->words, 0) : "";
}

const char *statement_take(Statement *statement, const char *key) {
    const char *value = g_hash_table_lookup(statement->attributes, key);
    g_hash_table_remove(statement->attributes, key);
    return statement->problem ? NULL : value;
}

/* Reads exactly `count` numbers between commas, and then expects `ending`. */
static bool parse_numbers(const char *text, double *values, int64_t count, const char *ending) {
    for (int64_t i = 0; i < count; i++) {
        char *end;
        values[i] = g_ascii_strtod(text, &end);
        if (end == text || isnan(values[i]) || (i + 1 < count && *end++ != ','))
            return false;
        text = end;
    }
    return strcmp(text, ending) == 0;
}

void statement_numbers(Statement *statement, const char *key, double *values, int64_t count) {
    const char *text = statement_take(statement, key);
    if (text && !parse_numbers(text, values, count, ""))
        statement_fail(statement, "%s needs %" PRId64 " number%s", key, count,
                       count == 1 ? "" : "s between commas");
}

void statement_integers(Statement *statement, const char *key, int64_t *values, int count) {
    double numbers[GPNPU_MAX_RANK];
    for (int i = 0; i < count; i++)
        numbers[i] = (double)values[i];
    statement_numbers(statement, key, numbers, count);
    for (int i = 0; i < count && !statement->problem; i++) {
        if (numbers[i] == rint(numbers[i]) && fabs(numbers[i]) <= 0x1p32)
            values[i] = (int64_t)numbers[i];
        else
            statement_fail(statement, "%s needs whole numbers up to 2^32", key);
    }
}

void statement_float(Statement *statement, const char *key, float *value) {
    double number = *value;
    statement_numbers(statement, key, &number, 1);
    *value = (float)number;
}

bool statement_flag(Statement *statement, const char *key) {
    const char *text = statement_take(statement, key);
    if (text && strcmp(text, "yes") != 0 && strcmp(text, "no") != 0)
        statement_fail(statement, "%s is yes or no", key);
    return text && *text == 'y';
}

bool statement_type(Statement *statement, const char *key, GpnpuType *type) {
    const char *text = statement_take(statement, key);
    for (GpnpuType candidate = GPNPU_I8; text && candidate <= GPNPU_I32; candidate++)
        if (strcmp(text, gpnpu_type_name(candidate)) == 0) {
            *type = candidate;
            return true;
        }
    if (text)
        statement_fail(statement, "%s is i8, u8, i16, u16 or i32", key);
    return false;
}

void statement_parse_shape(Statement *statement, const char *text, GpnpuShape *shape) {
    *shape = (GpnpuShape){0};
    if (strcmp(text, "scalar") == 0)
        return;
    g_auto(GStrv) extents = g_strsplit(text, "x", GPNPU_MAX_RANK);
    double elements = 1;
    bool valid = *extents != NULL;
    for (; valid && extents[shape->rank]; shape->rank++) {
        gint64 extent = 0;
        valid = g_ascii_string_to_signed(extents[shape->rank], 10, 0, GRAPH_MAX_ELEMENTS, &extent,
                                         NULL);
        shape->extents[shape->rank] = extent;
        elements *= (double)MAX(extent, 1);
    }
    if (!valid || elements > GRAPH_MAX_ELEMENTS)
        statement_fail(statement,
                       "'%.40s' is not a shape such as 1x8x3, of at most %d axes and %d elements",
                       text, GPNPU_MAX_RANK, GRAPH_MAX_ELEMENTS);
}

float *statement_parse_values(Statement *statement, const char *text, int64_t count, guint32 seed) {
    if (!text || statement->problem)
        return NULL;
    float *values = g_new0(float, MAX(count, 1));
    double range[2] = {-1, 1};
    if (strcmp(text, "random") == 0 || (g_str_has_prefix(text, "random(") &&
                                        parse_numbers(strchr(text, '(') + 1, range, 2, ")"))) {
        g_autoptr(GRand) generator = g_rand_new_with_seed(seed);
        for (int64_t i = 0; i < count; i++)
            values[i] = (float)(range[0] + g_rand_double(generator) * (range[1] - range[0]));
        return values;
    }
    int64_t given = strchr(text, ',') ? count : MIN(count, 1);
    g_autofree double *numbers = g_new0(double, MAX(given, 1));
    if (!parse_numbers(text, numbers, given, ""))
        statement_fail(statement,
                       "'%.40s' is not one number, %" PRId64 " numbers, or random(LOW,HIGH)", text,
                       count);
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)numbers[MIN(i, given - 1)];
    return values;
}
