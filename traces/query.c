/* Runs a named query, or the user's own SQL, and prints its rows as a table, CSV or JSON.
 *
 * A named query is a file of traces/queries/, whose first line is a comment with the question that
 * it answers. A parameter that it wraps in coalesce() has a default; any other must be given. */
#include "isa/embed.h"
#include "traces/database.h"
#include "traces/terminal.h"

#include <errno.h>
#include <math.h>
#include <string.h>

/* A table is held in memory to align it, so more rows go on in another. */
enum { MOST_TABLE_ROWS = 10000 };

ISA_EMBED(query_hottest_regions, "traces/queries/hottest-regions.sql");
ISA_EMBED(query_headroom, "traces/queries/headroom.sql");
ISA_EMBED(query_utilisation, "traces/queries/utilisation.sql");
ISA_EMBED(query_stalls, "traces/queries/stalls.sql");
ISA_EMBED(query_nodes, "traces/queries/nodes.sql");
ISA_EMBED(query_hottest_instructions, "traces/queries/hottest-instructions.sql");
ISA_EMBED(query_dma_waits, "traces/queries/dma-waits.sql");
ISA_EMBED(query_dma_efficiency, "traces/queries/dma-efficiency.sql");
ISA_EMBED(query_energy, "traces/queries/energy.sql");
ISA_EMBED(query_memory, "traces/queries/memory.sql");
ISA_EMBED(query_overhead, "traces/queries/overhead.sql");
ISA_EMBED(query_formats, "traces/queries/formats.sql");
ISA_EMBED(query_cores, "traces/queries/cores.sql");
ISA_EMBED(query_programs, "traces/queries/programs.sql");
ISA_EMBED(query_mistakes, "traces/queries/mistakes.sql");
ISA_EMBED(query_drift, "traces/queries/drift.sql");
ISA_EMBED(query_failures, "traces/queries/failures.sql");
ISA_EMBED(query_smallest_machine, "traces/queries/smallest-machine.sql");

static const struct {
    const char *name, *sql;
} named_queries[] = {
    {"hottest-regions", query_hottest_regions},
    {"headroom", query_headroom},
    {"utilisation", query_utilisation},
    {"stalls", query_stalls},
    {"nodes", query_nodes},
    {"hottest-instructions", query_hottest_instructions},
    {"dma-waits", query_dma_waits},
    {"dma-efficiency", query_dma_efficiency},
    {"energy", query_energy},
    {"memory", query_memory},
    {"overhead", query_overhead},
    {"formats", query_formats},
    {"cores", query_cores},
    {"programs", query_programs},
    {"mistakes", query_mistakes},
    {"drift", query_drift},
    {"failures", query_failures},
    {"smallest-machine", query_smallest_machine},
};

char *gpnpu_profile_query_list(void) {
    g_autoptr(GpnpuTable) table = gpnpu_table_new("query", "question", NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(named_queries); i++) {
        const char *question = named_queries[i].sql + strlen("-- ");
        gpnpu_table_add(table, "%s", named_queries[i].name);
        gpnpu_table_add(table, "%.*s", (int)strcspn(question, "\n"), question);
    }
    return gpnpu_table_text(table);
}

static const char *find_sql(GpnpuProfile *profile, const char *name_or_sql) {
    g_autofree char *name = g_strdelimit(g_ascii_strdown(name_or_sql, -1), "_", '-');
    for (size_t i = 0; i < G_N_ELEMENTS(named_queries); i++)
        if (g_str_equal(named_queries[i].name, name))
            return named_queries[i].sql;
    if (!strpbrk(name, " \t\n("))
        database_fail(profile, "'%s' is neither a named query nor SQL", name_or_sql);
    return name_or_sql;
}

static sqlite3_stmt *prepare_reading(GpnpuProfile *profile, const char *sql) {
    g_autoptr(sqlite3_stmt) statement = NULL;
    g_autoptr(sqlite3_stmt) second = NULL;
    const char *rest = NULL;
    if (profile->failure ||
        !database_check(profile,
                        sqlite3_prepare_v2(profile->connection, sql, -1, &statement, &rest)) ||
        !database_check(profile, sqlite3_prepare_v2(profile->connection, rest, -1, &second, NULL)))
        return NULL;
    if (!statement || second)
        database_fail(profile, "a query is exactly one statement");
    else if (!sqlite3_stmt_readonly(statement) || !sqlite3_column_count(statement))
        database_fail(profile, "a query may only read");
    return profile->failure ? NULL : g_steal_pointer(&statement);
}

/* A value is a number where it reads as one, and otherwise text. */
static void bind_parameter(GpnpuProfile *profile, sqlite3_stmt *statement, const char *assignment) {
    int name_length = (int)strcspn(assignment, "=");
    g_autofree char *name = g_strdup_printf(":%.*s", name_length, assignment);
    int index = sqlite3_bind_parameter_index(statement, name);
    if (!index || !assignment[name_length]) {
        database_fail(profile, "'%s' does not set a parameter of the query as NAME=VALUE",
                      assignment);
        return;
    }
    const char *value = assignment + name_length + 1;
    char *end = NULL;
    double number = g_ascii_strtod(value, &end);
    gint64 integer = 0;
    if (g_ascii_string_to_signed(value, 10, G_MININT64, G_MAXINT64, &integer, NULL))
        sqlite3_bind_int64(statement, index, integer);
    else if (end != value && !*end)
        sqlite3_bind_double(statement, index, number);
    else if (g_str_has_suffix(name, "_ms"))
        database_fail(profile, "%s must be a plain number of milliseconds", assignment);
    else
        sqlite3_bind_text(statement, index, value, -1, SQLITE_STATIC);
}

static void bind_parameters(GpnpuProfile *profile, sqlite3_stmt *statement,
                            const char *const *parameters) {
    for (size_t i = 0; parameters && parameters[i]; i++)
        bind_parameter(profile, statement, parameters[i]);
    for (int index = 1; index <= sqlite3_bind_parameter_count(statement); index++) {
        const char *name = sqlite3_bind_parameter_name(statement, index);
        name = name ? name + 1 : "?";
        g_autofree char *with_default = g_strdup_printf("coalesce(:%s,", name);
        g_autofree char *prefix = g_strconcat(name, "=", NULL);
        bool is_set = strstr(sqlite3_sql(statement), with_default) != NULL;
        for (size_t i = 0; parameters && parameters[i]; i++)
            is_set |= g_str_has_prefix(parameters[i], prefix);
        if (!is_set)
            database_fail(profile, "the query needs %s=VALUE", name);
    }
}

/* A cell as text. A blob is in base 64, as in JSON. */
static char *cell_text(sqlite3_stmt *statement, int column) {
    if (sqlite3_column_type(statement, column) != SQLITE_BLOB)
        return g_strdup(database_text(statement, column));
    g_autoptr(json_t) value = database_value(statement, column);
    return g_strdup(json_string_value(value));
}

/* For people, six digits are enough, but a large number keeps all of its whole part. */
static char *short_number(double value) {
    return g_strdup_printf(fabs(value) >= 1e5 && fabs(value) < 1e18 ? "%.0f" : "%.6g", value);
}

/* Passes on what `text` holds. The stream remembers a failure. */
static void flush(GString *text, FILE *stream) {
    (void)fputs(text->str, stream);
    g_string_truncate(text, 0);
}

/* Lays out the current row, if `more`, and those after it. Returns whether any are left over. */
static bool append_table(GpnpuProfile *profile, sqlite3_stmt *statement, bool more, GString *text) {
    g_autoptr(GpnpuTable) table = gpnpu_table_new(NULL, NULL);
    int column_count = sqlite3_column_count(statement);
    for (int i = 0; i < column_count; i++)
        terminal_add_column(table, sqlite3_column_name(statement, i));
    for (int row = 0; more && row < MOST_TABLE_ROWS; row++) {
        for (int i = 0; i < column_count; i++) {
            g_autofree char *cell = sqlite3_column_type(statement, i) == SQLITE_FLOAT
                                        ? short_number(sqlite3_column_double(statement, i))
                                        : cell_text(statement, i);
            gpnpu_table_add(table, "%s", cell);
        }
        more = database_step(profile, statement);
    }
    g_autofree char *lines = gpnpu_table_text(table);
    g_string_append(text, lines);
    return more;
}

static void print_tables(GpnpuProfile *profile, sqlite3_stmt *statement, GString *text,
                         FILE *stream) {
    bool more = database_step(profile, statement);
    while (append_table(profile, statement, more, text) && !ferror(stream))
        flush(g_string_append_c(text, '\n'), stream);
}

/* A spreadsheet runs text that starts like a formula, unless an apostrophe comes first. */
static void append_csv_text(GString *line, const char *text) {
    g_autofree char *escaped = gpnpu_text_escape(text);
    g_autoptr(GString) cell = g_string_new(escaped);
    char first = escaped[strspn(escaped, " ")];
    if (first && strchr("=+-@", first))
        g_string_prepend_c(cell, '\'');
    g_string_replace(cell, "\"", "\"\"", 0);
    g_string_append_printf(line, strpbrk(cell->str, "\",;") ? "\"%s\"" : "%s", cell->str);
}

static void append_csv_row(GString *line, sqlite3_stmt *statement, bool headings) {
    for (int i = 0; i < sqlite3_column_count(statement); i++) {
        int type = headings ? SQLITE_TEXT : sqlite3_column_type(statement, i);
        g_autofree char *cell =
            headings ? g_strdup(sqlite3_column_name(statement, i)) : cell_text(statement, i);
        g_string_append(line, i ? "," : "");
        if (type == SQLITE_INTEGER || type == SQLITE_FLOAT)
            g_string_append(line, cell);
        else
            append_csv_text(line, cell);
    }
    g_string_append_c(line, '\n');
}

static void print_csv(GpnpuProfile *profile, sqlite3_stmt *statement, GString *text, FILE *stream) {
    append_csv_row(text, statement, true);
    while (!ferror(stream) && database_step(profile, statement)) {
        append_csv_row(text, statement, false);
        flush(text, stream);
    }
}

static void print_json(GpnpuProfile *profile, sqlite3_stmt *statement, GString *text,
                       FILE *stream) {
    g_string_append_c(text, '[');
    for (bool first = true; !ferror(stream) && database_step(profile, statement); first = false) {
        g_autoptr(json_t) row = database_current_row(statement);
        g_autofree char *line = json_dumps(row, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
        g_string_append_printf(text, "%s\n%s", first ? "" : ",", line);
        flush(text, stream);
    }
    g_string_append(text, "\n]\n");
}

bool gpnpu_profile_query(GpnpuProfile *profile, const char *name_or_sql,
                         const char *const *parameters, GpnpuQueryFormat format, FILE *stream,
                         GError **error) {
    database_begin(profile, GPNPU_PROFILE_READ);
    g_autoptr(sqlite3_stmt) statement = prepare_reading(profile, find_sql(profile, name_or_sql));
    g_autoptr(GString) text = g_string_new(NULL);
    if (statement) {
        bind_parameters(profile, statement, parameters);
        switch (format) {
        case GPNPU_QUERY_CSV: print_csv(profile, statement, text, stream); break;
        case GPNPU_QUERY_JSON: print_json(profile, statement, text, stream); break;
        default: print_tables(profile, statement, text, stream); break;
        }
        sqlite3_reset(statement);
    }
    if (!database_end(profile, error))
        return false;
    flush(text, stream);
    return (fflush(stream) == 0 && !ferror(stream)) ||
           gpnpu_fail(error, GPNPU_ERROR_INPUT, "cannot write the rows: %s", g_strerror(errno));
}
