/* Merges what users have added to a profile: tables of their own, with views, indexes and triggers.
 *
 * The target gets each definition that it lacks. A table's rows have no digest, so they are known
 * by their values: the target ends with as many copies of a row as the source has, or more. A
 * column that refers to a run, study, program or machine gets the id that this has in the target.
 * Whatever cannot be kept fails the merge, since the sources may be deleted after it. */
#include "traces/merge.h"
#include "traces/schema.h"

#include <string.h>

/* Triggers come last, so that they do not fire on rows that they have made already. */
static const char additions_sql[] =
    "SELECT s.type, name, sql FROM sqlite_schema s LEFT JOIN pragma_table_list t USING (name)"
    " WHERE sql IS NOT NULL AND name NOT LIKE 'sqlite\\_%' ESCAPE '\\' AND t.type IS NOT 'shadow'"
    " ORDER BY s.type = 'trigger', s.type <> 'table', s.rowid";

/* A column refers to a table by a foreign key, or else by having the name that ours have. */
static const char columns_sql[] =
    "SELECT name, coalesce((SELECT lower(\"table\") FROM pragma_foreign_key_list(?1)"
    " WHERE \"from\" = name AND coalesce(\"to\", 'id') = 'id'),"
    " CASE lower(name) WHEN 'run_id' THEN 'runs' WHEN 'study_id' THEN 'studies'"
    " WHEN 'program_id' THEN 'programs' WHEN 'machine_id' THEN 'machines'"
    " WHEN 'timing_id' THEN 'timings' END) AS refers_to FROM pragma_table_info(?1)";

typedef struct {
    Copier copier;
    const char *name;
    const json_t *columns;
} Table;

static void append_name(GString *sql, const char *name) {
    char *quoted = sqlite3_mprintf("\"%w\"", name);
    g_string_append(sql, quoted);
    sqlite3_free(quoted);
}

/* `pattern` with TABLE, COLUMNS and MARKS spelt out. */
static sqlite3_stmt *prepare_for(GpnpuProfile *profile, const Table *table, const char *pattern) {
    g_autoptr(GString) sql = g_string_new(NULL);
    g_auto(GStrv) words = g_strsplit(pattern, " ", -1);
    for (char **word = words; *word; word++, g_string_append_c(sql, ' ')) {
        bool is_columns = g_str_equal(*word, "COLUMNS");
        if (g_str_equal(*word, "TABLE"))
            append_name(sql, table->name);
        else if (!is_columns && !g_str_equal(*word, "MARKS"))
            g_string_append(sql, *word);
        else
            for (size_t i = 0; i < json_array_size(table->columns); i++) {
                g_string_append(sql, i ? ", " : "");
                if (is_columns)
                    append_name(sql, row_text(json_array_get(table->columns, i), "name"));
                else
                    g_string_append_c(sql, '?');
            }
    }
    return database_prepare(profile, sql->str, "");
}

/* Binds the source's current row, with the target's ids. */
static void bind_row(const Table *table, sqlite3_stmt *row, sqlite3_stmt *statement) {
    sqlite3_reset(statement);
    for (int i = 0; i < sqlite3_column_count(row); i++) {
        const char *refers_to = row_text(json_array_get(table->columns, (size_t)i), "refers_to");
        if (sqlite3_column_type(row, i) != SQLITE_INTEGER || !merge_renumbers(refers_to)) {
            sqlite3_bind_value(statement, i + 1, sqlite3_column_value(row, i));
            continue;
        }
        int64_t id = merge_find_id(table->copier, refers_to, sqlite3_column_int64(row, i));
        if (id)
            sqlite3_bind_int64(statement, i + 1, id);
        else
            sqlite3_bind_null(statement, i + 1);
    }
}

/* A digest of the current row's values and their types. The caller frees it. */
static char *row_digest(sqlite3_stmt *row) {
    g_autoptr(GChecksum) digest = g_checksum_new(G_CHECKSUM_SHA256);
    for (int i = 0; i < sqlite3_column_count(row); i++) {
        int type = sqlite3_column_type(row, i);
        double number = type == SQLITE_FLOAT ? sqlite3_column_double(row, i) : 0;
        const guchar *bytes = sqlite3_column_blob(row, i);
        double heading[] = {type, number, sqlite3_column_bytes(row, i)};
        g_checksum_update(digest, (const guchar *)heading, sizeof heading);
        if (bytes)
            g_checksum_update(digest, bytes, sqlite3_column_bytes(row, i));
    }
    return g_strdup(g_checksum_get_string(digest));
}

/* Changes the count of the current row's copies, and returns what it was. */
static int count_copies(GHashTable *counts, sqlite3_stmt *row, int change) {
    char *digest = row_digest(row);
    int count = GPOINTER_TO_INT(g_hash_table_lookup(counts, digest));
    g_hash_table_replace(counts, digest, GINT_TO_POINTER(count + change));
    return count;
}

static void merge_rows(const Table *table) {
    GpnpuProfile *target = table->copier.target, *source = table->copier.source;
    g_autoptr(GHashTable) counts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    sqlite3_stmt *present = prepare_for(target, table, "SELECT COLUMNS FROM TABLE");
    while (database_step(target, present))
        count_copies(counts, present, 1);

    sqlite3_stmt *rows = prepare_for(source, table, "SELECT COLUMNS FROM TABLE");
    sqlite3_stmt *renumbered = prepare_for(target, table, "SELECT MARKS");
    sqlite3_stmt *insert =
        prepare_for(target, table, "INSERT OR ABORT INTO TABLE ( COLUMNS ) VALUES ( MARKS )");
    while (!target->failure && database_step(source, rows)) {
        bind_row(table, rows, renumbered);
        if (!database_step(target, renumbered) || count_copies(counts, renumbered, -1) > 0)
            continue;
        bind_row(table, rows, insert);
        database_step(target, insert);
    }
    sqlite3_reset(renumbered);
}

/* Only the first statement is run, as SQLite itself reads no more of a definition. */
static void define(GpnpuProfile *target, const json_t *addition) {
    g_autoptr(json_t) present =
        database_row(target, "SELECT sql FROM sqlite_schema WHERE name = ? COLLATE NOCASE", "s",
                     row_text(addition, "name"));
    if (!present)
        database_execute(target, row_text(addition, "sql"), "");
    else if (!g_str_equal(row_text(present, "sql"), row_text(addition, "sql")))
        database_fail(target, "has another definition under that name; rename one of them");
}

void merge_additions(Copier copier) {
    g_autoptr(json_t) additions = database_rows(copier.source, additions_sql, "");
    for (size_t i = 0; i < json_array_size(additions) && !copier.target->failure; i++) {
        const json_t *addition = json_array_get(additions, i);
        const char *name = row_text(addition, "name");
        if (schema_has(name))
            continue;
        define(copier.target, addition);
        if (g_str_equal(row_text(addition, "type"), "table")) {
            g_autoptr(json_t) columns = database_rows(copier.source, columns_sql, "s", name);
            merge_rows(&(Table){copier, name, columns});
        }
        g_prefix_error(&copier.target->failure,
                       "%s: cannot merge its %s '%s': ", copier.source->name,
                       row_text(addition, "type"), name);
    }
}
