/* Opening a profile, and making a new one.
 *
 * SQLite may repair, checkpoint or lock a file as soon as it reads it, so we look at the header's
 * bytes first, and let it near only a file that is empty or ours. A profile keeps a write-ahead
 * log: readers then never hold up writers, and a commit needs no fsync, yet a crash or a full disk
 * can only lose whole transactions. */
#include "isa/embed.h"
#include "traces/database.h"

#include <string.h>
#include <unistd.h>

/* schema.sql writes these two into the header. */
enum { APPLICATION_ID = 0x47504e50 /* "GPNP" */, SCHEMA_VERSION = 1 };

enum { HEADER_BYTES = 100, HEADER_VERSION_OFFSET = 60, HEADER_APPLICATION_OFFSET = 68 };
enum { LOCK_WAIT_MS = 120000, LOCK_RETRY_MS = 5 };

ISA_EMBED(profile_schema_sql, "traces/schema.sql");
ISA_EMBED(profile_views_sql, "traces/views.sql");

static void check_identity(GpnpuProfile *profile, int64_t application, int64_t version) {
    if (application != APPLICATION_ID || version < 1)
        database_fail(profile, "not a gpnpu profile");
    else if (version > SCHEMA_VERSION)
        database_fail(profile, "a profile of version %d, newer than this gpnpu's %d", (int)version,
                      SCHEMA_VERSION);
}

static int32_t header_field(const char *header, int offset) {
    int32_t field;
    memcpy(&field, header + offset, sizeof field);
    return GINT32_FROM_BE(field);
}

/* Reads through SQLite's own descriptor, since closing one of ours would drop the locks that other
 * connections of this process hold on the file. */
static void check_header(GpnpuProfile *profile) {
    sqlite3_file *file = NULL;
    sqlite3_file_control(profile->connection, "main", SQLITE_FCNTL_FILE_POINTER, (void *)&file);
    char header[HEADER_BYTES] = {0};
    if (!file->pMethods || file->pMethods->xRead(file, header, 1, 0) == SQLITE_IOERR_SHORT_READ)
        return; /* it is temporary, or empty */
    file->pMethods->xRead(file, header, sizeof header, 0);
    bool is_sqlite = memcmp(header, "SQLite format 3", sizeof "SQLite format 3") == 0;
    check_identity(profile, is_sqlite ? header_field(header, HEADER_APPLICATION_OFFSET) : 0,
                   header_field(header, HEADER_VERSION_OFFSET));
}

/* A log cannot be made in a folder that we may not write. Where none is there already, the file is
 * complete as it stands, and SQLite must be told so. */
static char *make_uri(const char *path, GpnpuProfileMode mode) {
    g_autofree char *absolute = g_canonicalize_filename(path, NULL);
    g_autofree char *folder = g_path_get_dirname(absolute);
    g_autofree char *log = g_strconcat(absolute, "-wal", NULL);
    g_autofree char *escaped = g_uri_escape_string(path, "/", FALSE);
    bool frozen = mode == GPNPU_PROFILE_READ && access(log, F_OK) != 0 &&
                  (access(folder, W_OK) != 0 || access(absolute, W_OK) != 0);
    return g_strconcat(g_path_is_absolute(path) ? "file://" : "file:./", escaped,
                       frozen ? "?immutable=1" : "", NULL);
}

static void open_connection(GpnpuProfile *profile, const char *path, GpnpuProfileMode mode) {
    g_autofree char *uri = path ? make_uri(path, mode) : g_strdup("");
    /* A reader too asks for writing, so that it can clear the log away if it is the last to go. */
    int flags = SQLITE_OPEN_URI | SQLITE_OPEN_READWRITE |
                (mode == GPNPU_PROFILE_APPEND ? SQLITE_OPEN_CREATE : 0);
    if (!database_check(profile, sqlite3_open_v2(uri, &profile->connection, flags, NULL)))
        return;
    sqlite3_busy_timeout(profile->connection, LOCK_WAIT_MS);
    sqlite3_db_config(profile->connection, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
    sqlite3_limit(profile->connection, SQLITE_LIMIT_ATTACHED, 0);
    check_header(profile);
}

static void run_script(GpnpuProfile *profile, const char *sql) {
    if (!profile->failure)
        database_check(profile, sqlite3_exec(profile->connection, sql, NULL, NULL, NULL));
}

/* The header was only a first look: the log may be ahead of it, or another writer of us. */
static bool check_or_create_schema(GpnpuProfile *profile, GpnpuProfileMode mode, GError **error) {
    database_begin(profile, mode);
    if (mode == GPNPU_PROFILE_APPEND &&
        database_integer(profile, "SELECT count(*) FROM sqlite_schema", "") == 0) {
        run_script(profile, profile_schema_sql);
        run_script(profile, profile_views_sql);
    }
    int64_t application = database_integer(profile, "PRAGMA application_id", "");
    int64_t version = database_integer(profile, "PRAGMA user_version", "");
    check_identity(profile, application, version);
    if (version > SCHEMA_VERSION) /* closing would otherwise move its log into the file */
        sqlite3_db_config(profile->connection, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    return database_end(profile, error);
}

/* SQLite does not always wait for the lock that this change needs. */
static int start_log(sqlite3 *connection) {
    int status = SQLITE_BUSY;
    gint64 deadline = g_get_monotonic_time() + LOCK_WAIT_MS * G_TIME_SPAN_MILLISECOND;
    while (g_get_monotonic_time() < deadline) {
        status = sqlite3_exec(connection, "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL",
                              NULL, NULL, NULL);
        if (status != SQLITE_BUSY)
            break;
        sqlite3_sleep(LOCK_RETRY_MS);
    }
    return status;
}

static void finalize_statement(void *statement) {
    sqlite3_finalize(statement);
}

GpnpuProfile *gpnpu_profile_open(const char *path, GpnpuProfileMode mode, GError **error) {
    g_autoptr(GpnpuProfile) profile = g_new0(GpnpuProfile, 1);
    profile->name = g_strdup(path ? path : "the temporary profile");
    profile->statements =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, finalize_statement);
    open_connection(profile, path, mode);
    if (!check_or_create_schema(profile, mode, error))
        return NULL;
    if (mode == GPNPU_PROFILE_READ)
        run_script(profile, "PRAGMA query_only = ON");
    else
        database_check(profile, start_log(profile->connection));
    if (profile->failure) {
        g_propagate_error(error, g_steal_pointer(&profile->failure));
        return NULL;
    }
    return g_steal_pointer(&profile);
}

void gpnpu_profile_close(GpnpuProfile *profile) {
    if (!profile)
        return;
    g_hash_table_unref(profile->statements);
    sqlite3_close(profile->connection);
    g_free(profile->name);
    g_free(profile);
}
