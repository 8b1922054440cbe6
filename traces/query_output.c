/* Prints rows a few megabytes at a time, so that a result of any length needs little memory. Most
 * results are shorter than that, and so wait until the query has ended: one that fails prints
 * nothing, and a pager that stands still keeps no writer from the profile. */
#include "traces/query_output.h"

#include "traces/terminal.h"

#include <math.h>
#include <string.h>

/* A table is held in memory to align it, so more rows go on in another. */
enum { MOST_TABLE_ROWS = 10000 };
enum { MOST_HELD_BYTES = 4 << 20 };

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

/* Passes on what `text` holds, once that is much. The stream remembers a failure. */
static void flush(GString *text, FILE *stream) {
    if (text->len < MOST_HELD_BYTES)
        return;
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

/* An object would keep only the last of two columns with one name, as a join often has. */
static void check_distinct_columns(GpnpuProfile *profile, sqlite3_stmt *statement) {
    g_autoptr(GHashTable) names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (int i = 0; i < sqlite3_column_count(statement); i++)
        if (!g_hash_table_add(names, g_strdup(sqlite3_column_name(statement, i))))
            database_fail(profile, "two columns are called '%s'; for JSON, rename one with AS",
                          sqlite3_column_name(statement, i));
}

static void print_json(GpnpuProfile *profile, sqlite3_stmt *statement, GString *text,
                       FILE *stream) {
    check_distinct_columns(profile, statement);
    g_string_append_c(text, '[');
    for (bool first = true; !ferror(stream) && database_step(profile, statement); first = false) {
        g_autoptr(json_t) row = database_current_row(statement);
        g_autofree char *line = json_dumps(row, JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
        g_string_append_printf(text, "%s\n%s", first ? "" : ",", line);
        flush(text, stream);
    }
    g_string_append(text, "\n]\n");
}

void query_output_write(GpnpuProfile *profile, sqlite3_stmt *statement, GpnpuQueryFormat format,
                        GString *text, FILE *stream) {
    switch (format) {
    case GPNPU_QUERY_CSV: print_csv(profile, statement, text, stream); break;
    case GPNPU_QUERY_JSON: print_json(profile, statement, text, stream); break;
    default: print_tables(profile, statement, text, stream); break;
    }
}
