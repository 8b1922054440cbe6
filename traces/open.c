/* Opening and closing a profile.
 *
 * SQLite may repair, checkpoint or lock a file as soon as it reads it, so we look at the header's
 * bytes first, and let it near only a file that is empty or ours.
 *
 * While it is written, a profile keeps a write-ahead log: readers then never hold up writers, and a
 * commit needs no fsync, yet a crash or a full disk can only lose whole transactions. But such a
 * file cannot be read without making files beside it. So the last to close a profile turns it back
 * into a plain database, which opens anywhere.
 *
 * Reading changes nothing. A profile that would first need a log, or an upgrade, is read through a
 * private copy. */
#include "traces/schema.h"

#include <string.h>
#include <unistd.h>

enum { HEADER_BYTES = 100, HEADER_VERSION_OFFSET = 60, HEADER_APPLICATION_OFFSET = 68 };
enum { HEADER_JOURNAL_OFFSET = 19, HEADER_JOURNAL_IS_LOG = 2 };
enum { LOCK_WAIT_MS = 120000, LOCK_RETRY_MS = 5 };

/* A copy goes to a temporary file only beyond this, so most need no room on any disk. */
#define COPY_PRAGMAS "PRAGMA cache_size = -262144; PRAGMA journal_mode = MEMORY"

static void check_identity(GpnpuProfile *profile, int64_t application, int64_t version) {
    if (application != SCHEMA_APPLICATION_ID || version < 1)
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

/* SQLite's own descriptor, since closing one of ours would drop the locks that other connections of
 * this process hold on the file. */
static sqlite3_file *main_file(GpnpuProfile *profile) {
    sqlite3_file *file = NULL;
    sqlite3_file_control(profile->connection, "main", SQLITE_FCNTL_FILE_POINTER, (void *)&file);
    return file;
}

/* Returns whether the file is one that is read with a log. */
static bool check_header(GpnpuProfile *profile, sqlite3_file *file) {
    char header[HEADER_BYTES] = {0};
    if (file->pMethods->xRead(file, header, 1, 0) == SQLITE_IOERR_SHORT_READ)
        return false; /* it is empty */
    file->pMethods->xRead(file, header, sizeof header, 0);
    bool is_sqlite = memcmp(header, "SQLite format 3", sizeof "SQLite format 3") == 0;
    check_identity(profile, is_sqlite ? header_field(header, HEADER_APPLICATION_OFFSET) : 0,
                   header_field(header, HEADER_VERSION_OFFSET));
    return header[HEADER_JOURNAL_OFFSET] == HEADER_JOURNAL_IS_LOG;
}

/* `path` has no links in it. */
static bool has_log(const char *path) {
    g_autofree char *log = g_strconcat(path, "-wal", NULL);
    return access(log, F_OK) == 0;
}

/* Without a `path`, to a temporary database. `connection` must be closed even after a failure. */
static int connect_to(const char *path, const char *query, int flags, sqlite3 **connection) {
    g_autofree char *escaped = path ? g_uri_escape_string(path, "/", FALSE) : NULL;
    g_autofree char *uri =
        path ? g_strconcat(g_path_is_absolute(path) ? "file://" : "file:./", escaped, query, NULL)
             : g_strdup("");
    int status = sqlite3_open_v2(uri, connection, SQLITE_OPEN_URI | flags, NULL);
    if (status == SQLITE_OK) {
        sqlite3_busy_timeout(*connection, LOCK_WAIT_MS);
        sqlite3_db_config(*connection, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
        sqlite3_limit(*connection, SQLITE_LIMIT_ATTACHED, 0);
    }
    return status;
}

/* With `status` at SQLITE_BUSY, pauses and returns whether there is time to try again. */
static bool should_retry(int status, int *waited_ms) {
    if (status != SQLITE_BUSY || *waited_ms >= LOCK_WAIT_MS)
        return false;
    *waited_ms += sqlite3_sleep(LOCK_RETRY_MS);
    return true;
}

/* Takes the log out of a file that nobody has open. With anybody there, it is left to them. */
static void make_plain(const char *path) {
    sqlite3 *connection = NULL;
    if (!has_log(path) && connect_to(path, "", SQLITE_OPEN_READWRITE, &connection) == SQLITE_OK &&
        !sqlite3_db_readonly(connection, "main")) {
        sqlite3_busy_timeout(connection, 0);
        sqlite3_exec(connection, "PRAGMA journal_mode = DELETE", NULL, NULL, NULL);
    }
    sqlite3_close(connection);
}

static void disconnect(GpnpuProfile *profile) {
    g_hash_table_remove_all(profile->statements);
    sqlite3_close(g_steal_pointer(&profile->connection));
}

/* A temporary database with the contents of `source`, or NULL. */
static sqlite3 *copy_of(GpnpuProfile *profile, sqlite3 *source) {
    sqlite3 *copy = NULL;
    int status = connect_to(NULL, "", SQLITE_OPEN_READWRITE, &copy);
    if (status == SQLITE_OK)
        status = sqlite3_exec(copy, COPY_PRAGMAS, NULL, NULL, NULL);
    sqlite3_backup *backup =
        status == SQLITE_OK ? sqlite3_backup_init(copy, "main", source, "main") : NULL;
    status = backup ? sqlite3_backup_step(backup, -1) : sqlite3_errcode(copy);
    sqlite3_backup_finish(backup);
    if (status == SQLITE_DONE)
        return copy;
    database_fail(profile, "%s", sqlite3_errstr(status));
    sqlite3_close(copy);
    return NULL;
}

static void go_on_with(GpnpuProfile *profile, sqlite3 *copy) {
    disconnect(profile);
    profile->connection = copy;
}

/* Copies a file that wants a log and has none, for which SQLite must be told that it cannot change.
 * A writer may come all the same. But it makes a log before it changes the file, and cannot delete
 * that while we hold a reader's lock. So the copy is sound if there is still no log afterwards, and
 * otherwise the file can now be read like any other. */
static void copy_if_without_log(GpnpuProfile *profile, sqlite3_file *file) {
    int status = SQLITE_OK, waited_ms = 0;
    do
        status = file->pMethods->xLock(file, SQLITE_LOCK_SHARED);
    while (should_retry(status, &waited_ms));
    const char *path = sqlite3_db_filename(profile->connection, "main");
    if (status != SQLITE_OK)
        database_fail(profile, "%s", sqlite3_errstr(status));
    if (profile->failure || !check_header(profile, file) || profile->failure || has_log(path))
        return;

    sqlite3 *frozen = NULL;
    status = connect_to(path, "?immutable=1", SQLITE_OPEN_READONLY, &frozen);
    sqlite3 *copy = status == SQLITE_OK ? copy_of(profile, frozen) : NULL;
    sqlite3_close(frozen);
    if (has_log(path)) {
        g_clear_error(&profile->failure);
        sqlite3_close(copy);
    } else if (copy) {
        go_on_with(profile, copy);
    }
}

static void open_connection(GpnpuProfile *profile, const char *path, GpnpuProfileMode mode) {
    /* A reader too asks for writing, so that it can clear the log away if it is the last to go. */
    int flags = SQLITE_OPEN_READWRITE | (mode == GPNPU_PROFILE_APPEND ? SQLITE_OPEN_CREATE : 0);
    if (!database_check(profile, connect_to(path, "", flags, &profile->connection)) || !path)
        return;
    profile->path = g_strdup(sqlite3_db_filename(profile->connection, "main"));
    if (mode == GPNPU_PROFILE_READ)
        copy_if_without_log(profile, main_file(profile));
    else
        check_header(profile, main_file(profile));
}

/* The header was only a first look: the log may be ahead of it, or another writer of us. Returns
 * the version that the profile is left at, or 0. */
static int check_schema(GpnpuProfile *profile, GpnpuProfileMode mode, GError **error) {
    database_begin(profile, mode);
    bool is_new = mode == GPNPU_PROFILE_APPEND &&
                  database_integer(profile, "SELECT count(*) FROM sqlite_schema", "") == 0;
    int version = is_new ? 0 : (int)database_integer(profile, "PRAGMA user_version", "");
    if (!is_new)
        check_identity(profile, database_integer(profile, "PRAGMA application_id", ""), version);
    if (version > SCHEMA_VERSION) /* closing would otherwise move its log into the file */
        sqlite3_db_config(profile->connection, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    if (mode == GPNPU_PROFILE_APPEND && version < SCHEMA_VERSION) {
        schema_upgrade(profile, version);
        version = SCHEMA_VERSION;
    }
    return database_end(profile, error) ? version : 0;
}

static bool is_connected_to_file(GpnpuProfile *profile) {
    return *sqlite3_db_filename(profile->connection, "main") != '\0';
}

static void prepare_to_read(GpnpuProfile *profile, int version) {
    if (version < SCHEMA_VERSION && is_connected_to_file(profile)) {
        sqlite3 *copy = copy_of(profile, profile->connection);
        if (copy)
            go_on_with(profile, copy);
    }
    if (version < SCHEMA_VERSION && !profile->failure) {
        GError *failure = NULL;
        check_schema(profile, GPNPU_PROFILE_APPEND, &failure);
        profile->failure = failure;
    }
    database_run_script(profile, "PRAGMA query_only = ON");
}

/* SQLite does not always wait for the lock that this change needs. */
static void start_log(GpnpuProfile *profile) {
    int status = SQLITE_OK, waited_ms = 0;
    do
        status = sqlite3_exec(profile->connection,
                              "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                              " PRAGMA schema_version",
                              NULL, NULL, NULL);
    while (should_retry(status, &waited_ms));
    database_check(profile, status);
}

static void finalize_statement(void *statement) {
    sqlite3_finalize(statement);
}

static void free_profile(GpnpuProfile *profile) {
    disconnect(profile);
    g_hash_table_unref(profile->statements);
    gpnpu_technology_free(profile->default_technology);
    g_free(profile->name);
    g_free(profile->path);
    g_free(profile);
}

GpnpuProfile *gpnpu_profile_open(const char *path, GpnpuProfileMode mode, GError **error) {
    GpnpuProfile *profile = g_new0(GpnpuProfile, 1);
    profile->name = g_strdup(path ? path : "the temporary profile");
    profile->statements =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, finalize_statement);
    open_connection(profile, path, mode);
    int version = check_schema(profile, mode, error);
    if (version && mode == GPNPU_PROFILE_READ)
        prepare_to_read(profile, version);
    else if (version)
        start_log(profile);
    if (version && !profile->failure)
        return profile;
    if (version)
        g_propagate_error(error, profile->failure);
    free_profile(profile);
    return NULL;
}

void gpnpu_profile_close(GpnpuProfile *profile) {
    if (!profile)
        return;
    bool had_log = is_connected_to_file(profile) && has_log(profile->path);
    disconnect(profile);
    if (had_log)
        make_plain(profile->path);
    free_profile(profile);
}
