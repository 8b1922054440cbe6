/* The bookkeeping of evaluations and sweeps. The profile is their only state: an item is done when
 * its run is there, so resuming is just starting again. Shards deal the items out in turn, which
 * spreads the slow ones evenly. */
#include "programs/jobs/study.h"

#include <inttypes.h>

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

bool study_is_pending(const Study *study, int64_t position) {
    return position % study->shard.count == study->shard.number - 1 &&
           gpnpu_profile_item_state(study->profile, study->id, position) != GPNPU_ITEM_DONE;
}

bool study_begin(Study *study, const GpnpuJob *job, GpnpuStudy description, GpnpuShard shard,
                 GError **error) {
    *study = (Study){.profile = job->profile, .shard = shard.count ? shard : (GpnpuShard){1, 1}};
    description.shard = study->shard.number;
    description.shard_count = study->shard.count;
    study->id = gpnpu_profile_begin_study(job->profile, &description, error);
    if (!study->id)
        return false;
    int64_t own_count = 0;
    for (int64_t position = description.shard - 1; position < description.item_count;
         position += description.shard_count, own_count++)
        study->pending_count += study_is_pending(study, position);
    if (study->pending_count < own_count)
        gpnpu_observer_warn(job->observer,
                            "resuming: %" PRId64 " of %" PRId64 " %s are done already",
                            own_count - study->pending_count, own_count,
                            description.kind == GPNPU_STUDY_SWEEP ? "points" : "trials");
    return true;
}
