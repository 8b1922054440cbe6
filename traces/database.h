/* The profile's connection to SQLite.
 *
 * All work happens between database_begin and database_end, which make it one transaction. The
 * first failure in between is kept, every later call does nothing and yields no rows, and
 * database_end reports it. So the code that reads and writes a profile needs no checks of its own.
 *
 * SQL is always a literal. Values reach it as parameters, whose `types` are one letter each: i for
 * int64_t, d for double, and s for a string. A NULL string and a NaN both become SQL's NULL. */
#ifndef TRACES_DATABASE_H
#define TRACES_DATABASE_H

#include <gpnpu/profile.h>
#include <jansson.h>
#include <sqlite3.h>

struct GpnpuProfile {
    sqlite3 *connection;
    char *name;             /* for messages */
    GHashTable *statements; /* prepared once, by their SQL */
    GError *failure;
    GpnpuTechnology *default_technology; /* NULL until a run needs it */
    char *path; /* absolute and without links; NULL for a temporary profile */
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_t, json_decref)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sqlite3_stmt, sqlite3_finalize)

void database_begin(GpnpuProfile *profile, GpnpuProfileMode mode);
/* Commits or, after a failure, rolls back and returns false. */
bool database_end(GpnpuProfile *profile, GError **error);
/* The same, for a transaction that made `text`. Returns it, or frees it and returns NULL. */
char *database_end_with_text(GpnpuProfile *profile, GString *text, GError **error);
/* The same, and then writes `text` to `path`, whole or not at all, and frees it. */
bool database_end_with_file(GpnpuProfile *profile, GString *text, const char *path, GError **error);

/* Fails the transaction with a message that starts with the profile's name. */
void database_fail(GpnpuProfile *profile, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Fails it with SQLite's own message unless `status` is one of success. */
bool database_check(GpnpuProfile *profile, int status);

/* The statement, ready to step, or NULL after a failure. It stays the profile's. */
sqlite3_stmt *database_prepare(GpnpuProfile *profile, const char *sql, const char *types, ...);
/* Returns whether there is another row. */
bool database_step(GpnpuProfile *profile, sqlite3_stmt *statement);
/* A column of the current row as text; "" for NULL. */
const char *database_text(sqlite3_stmt *statement, int column);

/* Runs any number of statements, which have no parameters. */
void database_run_script(GpnpuProfile *profile, const char *sql);
/* Runs a statement, and returns the id of the row that it inserted, if it is an INSERT. */
int64_t database_execute(GpnpuProfile *profile, const char *sql, const char *types, ...);
/* The first column of the first row, or 0. */
int64_t database_integer(GpnpuProfile *profile, const char *sql, const char *types, ...);
/* An INSERT of one whole row into `table`, with a parameter for each column. */
sqlite3_stmt *database_prepare_insert(GpnpuProfile *profile, const char *table, int column_count);

/* All rows as an array of objects, keyed by the names of the columns. */
json_t *database_rows(GpnpuProfile *profile, const char *sql, const char *types, ...);
/* The first row as such an object, or NULL. */
json_t *database_row(GpnpuProfile *profile, const char *sql, const char *types, ...);
json_t *database_current_row(sqlite3_stmt *statement);
json_t *database_value(sqlite3_stmt *statement, int column);

/* A number as JSON, which has null for NaN. */
json_t *row_real(double value);
/* A field of a row; 0 or "" where it, or the row, is NULL. */
int64_t row_integer(const json_t *row, const char *column);
double row_number(const json_t *row, const char *column);
const char *row_text(const json_t *row, const char *column);

#endif
