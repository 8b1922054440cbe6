/* Joining profiles.
 *
 * Everything in a profile can be recognised in another: a machine, program, timing or study by its
 * digest, a study's item by its position, and any other run by its token. So merging twice changes
 * nothing. Items are copied in order of position over all sources, which is the order in which one
 * process would have written them, and so every row gets the id that it would have got there. Of
 * two results for one trial whose input was replaced in between, the later one stays. */
#include "traces/merge.h"
#include "traces/study.h"

#include <string.h>

/* There may be hundreds of sources, and each is read once from front to back. */
#define SOURCE_CACHE_PRAGMA "PRAGMA cache_size = 16"

/* A table whose rows have an `id` and a `digest`, and the tables that belong to it. */
typedef struct {
    const char *table, *reference;
    const char *children[5];
} Family;

static const Family machines = {"machines", "machine_id", {"machine_parameters"}};
static const Family programs = {
    "programs",
    "program_id",
    {"program_regions", "program_nodes", "program_tensors", "program_parts"}};
static const Family timings = {
    "timings",
    "timing_id",
    {"timing_regions", "timing_spans", "timing_instructions", "timing_transfers"}};
static const Family studies = {"studies", "study_id", {"study_tandem_costs"}};

/* The ids that a copied row gets in place of its own. 0 becomes NULL: a new id, or none. */
typedef struct {
    const char *column;
    int64_t id;
} NewId;

/* A run on its own to copy, or an item of a study. */
typedef struct {
    GpnpuProfile *source;
    int64_t target_study, source_study; /* 0 for a run on its own */
    int64_t position, source_run;
} Entry;

/* Copies the rows that `rows` selects from `table`, and returns the id of the last, or 0. `new_ids`
 * ends with an empty entry. */
static int64_t copy_rows(Copier copier, const char *table, sqlite3_stmt *rows,
                         const NewId *new_ids) {
    int64_t last_id = 0;
    while (database_step(copier.source, rows)) {
        int column_count = sqlite3_column_count(rows);
        sqlite3_stmt *insert = database_prepare_insert(copier.target, table, column_count);
        for (int i = 0; insert && i < column_count; i++) {
            const NewId *new_id = new_ids;
            while (new_id->column && strcmp(new_id->column, sqlite3_column_name(rows, i)) != 0)
                new_id++;
            if (!new_id->column)
                sqlite3_bind_value(insert, i + 1, sqlite3_column_value(rows, i));
            else if (new_id->id)
                sqlite3_bind_int64(insert, i + 1, new_id->id);
            else
                sqlite3_bind_null(insert, i + 1);
        }
        database_step(copier.target, insert);
        last_id = sqlite3_last_insert_rowid(copier.target->connection);
    }
    return last_id;
}

static int64_t copy_where(Copier copier, const char *table, const char *column, int64_t id,
                          const NewId *new_ids) {
    g_autofree char *sql = g_strdup_printf("SELECT * FROM %s WHERE %s = ?", table, column);
    return copy_rows(copier, table, database_prepare(copier.source, sql, "i", id), new_ids);
}

/* The target's id for the source's row `id`, or 0 where it has none yet. */
static int64_t find_by_digest(Copier copier, const Family *family, int64_t id) {
    g_autofree char *read = g_strdup_printf("SELECT digest FROM %s WHERE id = ?", family->table);
    g_autofree char *find = g_strdup_printf("SELECT id FROM %s WHERE digest = ?", family->table);
    g_autoptr(json_t) row = database_row(copier.source, read, "i", id);
    return database_integer(copier.target, find, "s", row_text(row, "digest"));
}

static int64_t copy_family(Copier copier, const Family *family, int64_t id, const NewId *new_ids) {
    int64_t new_id = copy_where(copier, family->table, "id", id, new_ids);
    if (!new_id && !copier.target->failure)
        database_fail(copier.source, "is damaged: a row of %s is missing", family->table);
    for (const char *const *child = family->children; *child; child++)
        copy_where(copier, *child, family->reference, id,
                   (NewId[]){{family->reference, new_id}, {0}});
    return new_id;
}

static int64_t merge_family(Copier copier, const Family *family, int64_t id) {
    int64_t known = find_by_digest(copier, family, id);
    return known ? known : copy_family(copier, family, id, (NewId[]){{"id", 0}, {0}});
}

static int64_t merge_timing(Copier copier, int64_t id) {
    int64_t known = find_by_digest(copier, &timings, id);
    if (known)
        return known;
    g_autoptr(json_t) row =
        database_row(copier.source, "SELECT * FROM timings WHERE id = ?", "i", id);
    int64_t program = merge_family(copier, &programs, row_integer(row, "program_id"));
    int64_t machine = merge_family(copier, &machines, row_integer(row, "machine_id"));
    return copy_family(copier, &timings, id,
                       (NewId[]){{"id", 0}, {"program_id", program}, {"machine_id", machine}, {0}});
}

/* `study` is the target's, or 0. */
static int64_t copy_run(Copier copier, int64_t id, int64_t study) {
    int64_t timing = merge_timing(
        copier,
        database_integer(copier.source, "SELECT timing_id FROM run_log WHERE id = ?", "i", id));
    int64_t run = copy_where(copier, "run_log", "id", id,
                             (NewId[]){{"id", 0}, {"timing_id", timing}, {"study_id", study}, {0}});
    copy_where(copier, "outputs", "run_id", id, (NewId[]){{"run_id", run}, {0}});
    copy_where(copier, "run_saturations", "run_id", id, (NewId[]){{"run_id", run}, {0}});
    return run;
}

static int64_t find_run(Copier copier, int64_t id) {
    g_autoptr(json_t) run =
        database_row(copier.source, "SELECT * FROM run_log WHERE id = ?", "i", id);
    if (!row_integer(run, "study_id"))
        return run ? database_integer(copier.target, "SELECT id FROM run_log WHERE token = ?", "i",
                                      row_integer(run, "token"))
                   : 0;
    return database_integer(
        copier.target,
        "SELECT id FROM run_log WHERE study_id = ? AND position = ? AND window_index = ?", "iii",
        find_by_digest(copier, &studies, row_integer(run, "study_id")),
        row_integer(run, "position"), row_integer(run, "window_index"));
}

static const Family *find_family(const char *table) {
    static const Family *const families[] = {&machines, &programs, &timings, &studies};
    for (size_t i = 0; i < G_N_ELEMENTS(families); i++)
        if (g_str_equal(families[i]->table, table))
            return families[i];
    return NULL;
}

bool merge_renumbers(const char *table) {
    return find_family(table) || g_str_equal(table, "runs") || g_str_equal(table, "run_log");
}

int64_t merge_find_id(Copier copier, const char *table, int64_t id) {
    const Family *family = find_family(table);
    return family ? find_by_digest(copier, family, id) : find_run(copier, id);
}

static bool has_better_item(Copier copier, const Entry *entry) {
    static const char sql[] =
        "SELECT input_digest, recorded_at_us FROM study_items i JOIN run_log r ON r.id = i.run_id"
        " WHERE i.study_id = ? AND i.position = ?";
    g_autoptr(json_t) ours =
        database_row(copier.target, sql, "ii", entry->target_study, entry->position);
    if (!ours)
        return true;
    g_autoptr(json_t) theirs =
        database_row(copier.source, sql, "ii", entry->source_study, entry->position);
    return !g_str_equal(row_text(ours, "input_digest"), row_text(theirs, "input_digest")) &&
           row_integer(theirs, "recorded_at_us") > row_integer(ours, "recorded_at_us");
}

/* Returns how many runs were new. */
static int64_t merge_item(Copier copier, const Entry *entry) {
    if (!has_better_item(copier, entry))
        return 0;
    study_drop_item(copier.target, entry->target_study, entry->position, 0);
    int64_t run_count = 0, last_run = 0;
    sqlite3_stmt *runs = database_prepare(
        copier.source,
        "SELECT id FROM run_log WHERE study_id = ? AND position = ? ORDER BY window_index", "ii",
        entry->source_study, entry->position);
    for (; database_step(copier.source, runs); run_count++)
        last_run = copy_run(copier, sqlite3_column_int64(runs, 0), entry->target_study);

    static const char *const tables[] = {"study_items", "sweep_parameters"};
    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++) {
        g_autofree char *sql =
            g_strdup_printf("SELECT * FROM %s WHERE study_id = ? AND position = ?", tables[i]);
        copy_rows(copier, tables[i],
                  database_prepare(copier.source, sql, "ii", entry->source_study, entry->position),
                  (NewId[]){{"study_id", entry->target_study}, {"run_id", last_run}, {0}});
    }
    return run_count;
}

/* Returns how many runs were new. */
static int64_t merge_entry(GpnpuProfile *target, const Entry *entry) {
    Copier copier = {target, entry->source};
    if (entry->source_study)
        return merge_item(copier, entry);
    return !find_run(copier, entry->source_run) && copy_run(copier, entry->source_run, 0);
}

/* `rows` gives a position and a run for each entry. */
static void list_entries(GArray *entries, Entry entry, sqlite3_stmt *rows) {
    while (database_step(entry.source, rows)) {
        entry.position = sqlite3_column_int64(rows, 0);
        entry.source_run = sqlite3_column_int64(rows, 1);
        g_array_append_val(entries, entry);
    }
}

static void list_study(Copier copier, int64_t id, GArray *entries) {
    Entry entry = {.source = copier.source,
                   .source_study = id,
                   .target_study = merge_family(copier, &studies, id)};
    sqlite3_stmt *shards = database_prepare(
        copier.source, "SELECT shard_count, shard FROM study_shards WHERE study_id = ?", "i", id);
    while (database_step(copier.source, shards))
        database_execute(copier.target, "INSERT OR IGNORE INTO study_shards VALUES (?, ?, ?)",
                         "iii", entry.target_study, (int64_t)sqlite3_column_int64(shards, 0),
                         (int64_t)sqlite3_column_int64(shards, 1));
    list_entries(entries, entry,
                 database_prepare(copier.source,
                                  "SELECT position, 0 FROM study_items WHERE study_id = ?", "i",
                                  id));
}

static void list_source(Copier copier, GArray *entries) {
    list_entries(entries, (Entry){.source = copier.source},
                 database_prepare(copier.source,
                                  "SELECT 0, id FROM run_log WHERE token IS NOT NULL ORDER BY id",
                                  ""));
    sqlite3_stmt *rows = database_prepare(copier.source, "SELECT id FROM studies ORDER BY id", "");
    while (database_step(copier.source, rows))
        list_study(copier, sqlite3_column_int64(rows, 0), entries);
}

/* The sort is stable, so runs on their own keep the order of their sources. */
static int compare_entries(const void *first_pointer, const void *second_pointer) {
    const Entry *first = first_pointer;
    const Entry *second = second_pointer;
    if (first->target_study != second->target_study)
        return first->target_study < second->target_study ? -1 : 1;
    return (first->position > second->position) - (first->position < second->position);
}

static void close_source(void *source) {
    gpnpu_profile_close(source);
}

int64_t gpnpu_profile_merge(GpnpuProfile *profile, const char *const *paths,
                            const GpnpuObserver *observer, GError **error) {
    g_autoptr(GPtrArray) sources = g_ptr_array_new_with_free_func(close_source);
    for (; *paths; paths++) {
        GpnpuProfile *source = gpnpu_profile_open(*paths, GPNPU_PROFILE_READ, error);
        if (!source)
            return -1;
        g_ptr_array_add(sources, source);
    }

    database_begin(profile, GPNPU_PROFILE_APPEND);
    g_autoptr(GArray) entries = g_array_new(FALSE, FALSE, sizeof(Entry));
    for (guint i = 0; i < sources->len; i++) {
        database_begin(sources->pdata[i], GPNPU_PROFILE_READ);
        database_execute(sources->pdata[i], SOURCE_CACHE_PRAGMA, "");
        list_source((Copier){profile, sources->pdata[i]}, entries);
    }
    g_array_sort(entries, compare_entries);

    int64_t new_runs = 0;
    for (guint i = 0; i < entries->len && !profile->failure; i++) {
        const Entry *entry = &g_array_index(entries, Entry, i);
        if (!gpnpu_observer_progress(observer, "merge", i, entries->len, &profile->failure))
            break;
        new_runs += merge_entry(profile, entry);
        if (entry->source->failure)
            break;
    }
    for (guint i = 0; i < sources->len; i++)
        merge_additions((Copier){profile, sources->pdata[i]});
    /* A source that could not be read to its end fails the whole. */
    for (guint i = 0; i < sources->len; i++)
        database_end(sources->pdata[i], profile->failure ? NULL : &profile->failure);
    return database_end(profile, error) ? new_runs : -1;
}
