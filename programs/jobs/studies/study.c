/* The bookkeeping of evaluations and sweeps. The profile is their only state: an item is done when
 * its run is there, so resuming is just starting again. Shards deal the items out in turn, which
 * spreads the slow ones evenly. */
#include "programs/jobs/studies/study.h"

#include "programs/jobs/runner.h"

#include <inttypes.h>
#include <stdio.h>

enum { MOST_SHARDS = 10000 };

bool gpnpu_shard_parse(const char *text, GpnpuShard *shard, GError **error) {
    g_auto(GStrv) parts = g_strsplit(text, "/", 2);
    gint64 number = 0, count = 0;
    if (g_strv_length(parts) != 2 ||
        !g_ascii_string_to_signed(parts[1], 10, 1, MOST_SHARDS, &count, NULL) ||
        !g_ascii_string_to_signed(parts[0], 10, 1, count, &number, NULL))
        return gpnpu_fail(error, GPNPU_ERROR_INPUT,
                          "the shard '%s' is not I/N, with I from 1 to N and N at most %d", text,
                          MOST_SHARDS);
    *shard = (GpnpuShard){(int)number, (int)count};
    return true;
}

GChecksum *fingerprint_new(void) {
    GChecksum *fingerprint = g_checksum_new(G_CHECKSUM_SHA256);
    fingerprint_add(fingerprint, PACKAGE_VERSION);
    return fingerprint;
}

void fingerprint_add(GChecksum *fingerprint, const char *text) {
    text = text ? text : "";
    g_checksum_update(fingerprint, (const guchar *)text, (gssize)strlen(text) + 1);
}

void fingerprint_add_number(GChecksum *fingerprint, double number) {
    char text[G_ASCII_DTOSTR_BUF_SIZE];
    fingerprint_add(fingerprint, g_ascii_dtostr(text, sizeof text, number));
}

void fingerprint_add_list(GChecksum *fingerprint, const char *const *texts) {
    for (; texts && *texts; texts++)
        fingerprint_add(fingerprint, *texts);
    fingerprint_add(fingerprint, NULL);
}

void fingerprint_add_machine(GChecksum *fingerprint, const GpnpuMachine *machine) {
    for (int key = 0; key < gpnpu_machine_key_count(); key++)
        fingerprint_add_number(fingerprint, gpnpu_machine_value(machine, key));
}

bool fingerprint_add_file(GChecksum *fingerprint, const char *path, GError **error) {
    g_autoptr(GBytes) bytes = path ? gpnpu_file_load(path, G_MAXINT, error) : g_bytes_new(NULL, 0);
    if (!bytes)
        return false;
    g_autofree char *digest = g_compute_checksum_for_bytes(G_CHECKSUM_SHA256, bytes);
    fingerprint_add(fingerprint, digest);
    return true;
}

bool fingerprint_add_model(GChecksum *fingerprint, const GpnpuModel *model, GError **error) {
    for (const char *const *path = gpnpu_model_files(model); *path; path++)
        if (!fingerprint_add_file(fingerprint, *path, error))
            return false;
    return true;
}

void fingerprint_add_job(GChecksum *fingerprint, const GpnpuJob *job) {
    fingerprint_add_number(fingerprint, job->options.engine);
    g_autoptr(GpnpuTechnology) usual = gpnpu_technology_load(NULL, NULL);
    g_autofree char *technology = gpnpu_technology_text(job->technology ? job->technology : usual);
    fingerprint_add(fingerprint, technology);
    for (const char *const *setting = job->fixed; setting && *setting; setting++) {
        const char *equals = strchr(*setting, '=');
        g_autofree char *digest = fingerprint_of_input(equals ? equals + 1 : NULL);
        fingerprint_add(fingerprint, *setting);
        fingerprint_add(fingerprint, digest);
    }
}

/* Piece by piece, since a recording may be hours long. */
static bool add_contents(GChecksum *digest, const char *path) {
    FILE *file = g_file_test(path, G_FILE_TEST_IS_REGULAR) ? fopen(path, "rbe") : NULL;
    if (!file)
        return false;
    guchar piece[1 << 14];
    while (!feof(file) && !ferror(file))
        g_checksum_update(digest, piece, (gssize)fread(piece, 1, sizeof piece, file));
    bool is_whole = !ferror(file);
    return fclose(file) == 0 && is_whole;
}

/* Its entries come in no order, so their digests are sorted. */
static bool add_data_set(GChecksum *digest, const char *path) {
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    GList *entries = NULL;
    for (const char *name = NULL; folder && (name = g_dir_read_name(folder));) {
        g_autofree char *member = g_build_filename(path, name, NULL);
        g_autoptr(GChecksum) own = g_checksum_new(G_CHECKSUM_SHA256);
        if (add_contents(own, member))
            entries = g_list_insert_sorted(
                entries, g_strconcat(name, g_checksum_get_string(own), NULL), (GCompareFunc)strcmp);
    }
    for (const GList *entry = entries; entry; entry = entry->next)
        fingerprint_add(digest, entry->data);
    g_list_free_full(entries, g_free);
    return folder != NULL;
}

char *fingerprint_of_input(const char *path) {
    g_autoptr(GChecksum) digest = g_checksum_new(G_CHECKSUM_SHA256);
    bool is_read = path && (add_contents(digest, path) || add_data_set(digest, path));
    return is_read ? g_strdup(g_checksum_get_string(digest)) : NULL;
}

bool study_is_pending(const Study *study, int64_t position) {
    return position % study->shard.count == study->shard.number - 1 &&
           gpnpu_profile_item_state(study->profile, study->id, position) != GPNPU_ITEM_DONE;
}

int64_t study_count_pending(const Study *study, const GpnpuObserver *observer) {
    int64_t own_count = 0, pending_count = 0;
    for (int64_t position = study->shard.number - 1; position < study->item_count;
         position += study->shard.count, own_count++)
        pending_count += study_is_pending(study, position);
    if (pending_count < own_count)
        gpnpu_observer_warn(observer, "resuming: %" PRId64 " of %" PRId64 " %s are done already",
                            own_count - pending_count, own_count, study->items);
    return pending_count;
}

bool study_begin(Study *study, const GpnpuJob *job, GpnpuStudy description, GpnpuShard shard,
                 GError **error) {
    static const char *const items[] = {[GPNPU_STUDY_EVALUATION] = "trials",
                                        [GPNPU_STUDY_SWEEP] = "points",
                                        [GPNPU_STUDY_CLASSIFICATION] = "inputs"};
    *study = (Study){.profile = job->profile,
                     .shard = shard.count ? shard : (GpnpuShard){1, 1},
                     .item_count = description.item_count,
                     .items = items[description.kind]};
    description.shard = study->shard.number;
    description.shard_count = study->shard.count;
    study->id = gpnpu_profile_begin_study(job->profile, &description, error);
    return study->id != 0;
}

GpnpuRun *study_simulate(const GpnpuJob *job, const QueueWorker *worker,
                         const GpnpuProgram *program, GpnpuSimulator *simulator, GPtrArray *tensors,
                         double *host_seconds, GError **error) {
    g_autoptr(GPtrArray) inputs = g_ptr_array_new();
    for (int core = 0; core < runner_batch_size(program); core++)
        g_ptr_array_extend(inputs, tensors, NULL, NULL);
    GpnpuRunOptions options = job->options;
    options.observer = worker->observer;
    int64_t began_microseconds = g_get_monotonic_time();
    GpnpuRun *run = gpnpu_simulator_run(simulator, (const GpnpuTensor *const *)inputs->pdata,
                                        (int)inputs->len, &options, error);
    *host_seconds = runner_seconds_since(began_microseconds);
    return run;
}
