/* Transactions, prepared statements and rows, with the one sticky failure that database.h explains.
 * Reports hold rows as JSON values, which give them named fields and are what the HTML page and the
 * exports need anyway. */
#include "traces/database.h"

#include <glib/gstdio.h>
#include <math.h>
#include <string.h>

void database_fail(GpnpuProfile *profile, const char *format, ...) {
    if (profile->failure)
        return;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *cause = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    gpnpu_fail(&profile->failure, GPNPU_ERROR_INPUT, "%s: %s", profile->name, cause);
}

bool database_check(GpnpuProfile *profile, int status) {
    if (status == SQLITE_OK || status == SQLITE_ROW || status == SQLITE_DONE)
        return true;
    int cause = sqlite3_system_errno(profile->connection);
    if ((status == SQLITE_IOERR || status == SQLITE_CANTOPEN) && cause != 0)
        database_fail(profile, "%s (%s)", sqlite3_errmsg(profile->connection), g_strerror(cause));
    else
        database_fail(profile, "%s", sqlite3_errmsg(profile->connection));
    return false;
}

static int bind_text(sqlite3_stmt *statement, int index, const char *text) {
    if (!text)
        return sqlite3_bind_null(statement, index);
    /* A path may be any bytes, but those who read the profile expect UTF-8. */
    return sqlite3_bind_text(statement, index, g_utf8_make_valid(text, -1), -1, g_free);
}

static sqlite3_stmt *prepare(GpnpuProfile *profile, const char *sql, const char *types,
                             va_list arguments) {
    if (profile->failure)
        return NULL;
    sqlite3_stmt *statement = g_hash_table_lookup(profile->statements, sql);
    if (!statement) {
        if (!database_check(profile,
                            sqlite3_prepare_v2(profile->connection, sql, -1, &statement, NULL)))
            return NULL;
        g_hash_table_insert(profile->statements, g_strdup(sql), statement);
    }
    sqlite3_reset(statement);
    for (int index = 1; *types; types++, index++) {
        int status =
            *types == 'i'   ? sqlite3_bind_int64(statement, index, va_arg(arguments, int64_t))
            : *types == 'd' ? sqlite3_bind_double(statement, index, va_arg(arguments, double))
                            : bind_text(statement, index, va_arg(arguments, const char *));
        if (!database_check(profile, status))
            return NULL;
    }
    return statement;
}

/* Declares `statement`, prepared from the enclosing function's own arguments. */
#define PREPARE_FROM_ARGUMENTS(statement)                                                          \
    va_list arguments;                                                                             \
    va_start(arguments, types);                                                                    \
    sqlite3_stmt *const statement = prepare(profile, sql, types, arguments);                       \
    va_end(arguments)

sqlite3_stmt *database_prepare(GpnpuProfile *profile, const char *sql, const char *types, ...) {
    PREPARE_FROM_ARGUMENTS(statement);
    return statement;
}

sqlite3_stmt *database_prepare_insert(GpnpuProfile *profile, const char *table, int column_count) {
    g_autoptr(GString) sql = g_string_new(NULL);
    g_string_printf(sql, "INSERT INTO %s VALUES (?", table);
    for (int i = 1; i < column_count; i++)
        g_string_append(sql, ", ?");
    return database_prepare(profile, g_string_append_c(sql, ')')->str, "");
}

bool database_step(GpnpuProfile *profile, sqlite3_stmt *statement) {
    if (profile->failure)
        return false;
    int status = sqlite3_step(statement);
    if (status == SQLITE_ROW)
        return true;
    database_check(profile, status);
    sqlite3_reset(statement);
    return false;
}

const char *database_text(sqlite3_stmt *statement, int column) {
    const char *text = (const char *)sqlite3_column_text(statement, column);
    return text ? text : "";
}

void database_run_script(GpnpuProfile *profile, const char *sql) {
    if (!profile->failure)
        database_check(profile, sqlite3_exec(profile->connection, sql, NULL, NULL, NULL));
}

int64_t database_execute(GpnpuProfile *profile, const char *sql, const char *types, ...) {
    PREPARE_FROM_ARGUMENTS(statement);
    database_step(profile, statement);
    sqlite3_reset(statement);
    return profile->failure ? 0 : sqlite3_last_insert_rowid(profile->connection);
}

int64_t database_integer(GpnpuProfile *profile, const char *sql, const char *types, ...) {
    PREPARE_FROM_ARGUMENTS(statement);
    int64_t value = database_step(profile, statement) ? sqlite3_column_int64(statement, 0) : 0;
    sqlite3_reset(statement);
    return value;
}

json_t *database_value(sqlite3_stmt *statement, int column) {
    switch (sqlite3_column_type(statement, column)) {
    case SQLITE_NULL: return json_null();
    case SQLITE_INTEGER: return json_integer(sqlite3_column_int64(statement, column));
    case SQLITE_FLOAT: return row_real(sqlite3_column_double(statement, column));
    case SQLITE_BLOB: {
        g_autofree char *text = g_base64_encode(sqlite3_column_blob(statement, column),
                                                (gsize)sqlite3_column_bytes(statement, column));
        return json_string(text);
    }
    default: {
        g_autofree char *text = g_utf8_make_valid(database_text(statement, column), -1);
        return json_string(text);
    }
    }
}

json_t *database_current_row(sqlite3_stmt *statement) {
    json_t *row = json_object();
    for (int i = 0; i < sqlite3_column_count(statement); i++)
        json_object_set_new(row, sqlite3_column_name(statement, i), database_value(statement, i));
    return row;
}

json_t *database_rows(GpnpuProfile *profile, const char *sql, const char *types, ...) {
    PREPARE_FROM_ARGUMENTS(statement);
    json_t *rows = json_array();
    while (database_step(profile, statement))
        json_array_append_new(rows, database_current_row(statement));
    return rows;
}

json_t *database_row(GpnpuProfile *profile, const char *sql, const char *types, ...) {
    PREPARE_FROM_ARGUMENTS(statement);
    json_t *row = database_step(profile, statement) ? database_current_row(statement) : NULL;
    sqlite3_reset(statement);
    return row;
}

json_t *row_real(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

int64_t row_integer(const json_t *row, const char *column) {
    return json_integer_value(json_object_get(row, column));
}

double row_number(const json_t *row, const char *column) {
    return json_number_value(json_object_get(row, column));
}

const char *row_text(const json_t *row, const char *column) {
    const char *text = json_string_value(json_object_get(row, column));
    return text ? text : "";
}

/* For a moment after a writer has come, its log is not ready, and a reader without write access
 * cannot make it so. */
static void await_snapshot(GpnpuProfile *profile) {
    enum { TRIES = 400, RETRY_MS = 5 };
    int status = SQLITE_OK;
    for (int tries = 0; tries < TRIES; tries++, sqlite3_sleep(RETRY_MS)) {
        status = sqlite3_exec(profile->connection, "PRAGMA schema_version", NULL, NULL, NULL);
        if (status != SQLITE_READONLY && status != SQLITE_CANTOPEN)
            break;
    }
    database_check(profile, status);
}

void database_begin(GpnpuProfile *profile, GpnpuProfileMode mode) {
    /* A writer takes its lock first, so that it can wait for it. One that has read cannot. */
    database_execute(profile, mode == GPNPU_PROFILE_APPEND ? "BEGIN IMMEDIATE" : "BEGIN", "");
    if (mode == GPNPU_PROFILE_READ && !profile->failure)
        await_snapshot(profile);
}

bool database_end(GpnpuProfile *profile, GError **error) {
    database_execute(profile, "COMMIT", "");
    if (!profile->failure)
        return true;
    for (sqlite3_stmt *statement = sqlite3_next_stmt(profile->connection, NULL); statement;
         statement = sqlite3_next_stmt(profile->connection, statement))
        sqlite3_reset(statement);
    sqlite3_exec(profile->connection, "ROLLBACK", NULL, NULL, NULL);
    g_propagate_error(error, g_steal_pointer(&profile->failure));
    return false;
}

char *database_end_with_text(GpnpuProfile *profile, GString *text, GError **error) {
    return g_string_free(text, !database_end(profile, error));
}

static bool is_same_file(const char *first_path, const char *second_path) {
    GStatBuf first;
    GStatBuf second;
    return g_stat(first_path, &first) == 0 && g_stat(second_path, &second) == 0 &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

bool database_end_with_file(GpnpuProfile *profile, GString *text, const char *path,
                            GError **error) {
    if (profile->path && is_same_file(path, profile->path))
        database_fail(profile, "writing the report to this file would destroy the profile");
    g_autofree char *contents = database_end_with_text(profile, text, error);
    return contents && gpnpu_file_save(path, contents, strlen(contents), error);
}
