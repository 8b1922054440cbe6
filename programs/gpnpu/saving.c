/* Each run has a folder, named after its input's position and file, with a file for each tensor. */
#include "saving.h"

#include "command.h"
#include "outputs.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

/* A name may have 255 bytes, less room for a number, a suffix and that of a temporary file. */
enum { MOST_STEM_BYTES = 220, MOST_TENSOR_NAME_BYTES = 244, DIGEST_DIGITS = 16 };

static const char saturation_file[] = "SATURATED.txt";

/* "0007-STEM". The caller frees it. */
static char *input_folder(int64_t position, const char *input) {
    g_autofree char *stem = g_path_get_basename(input);
    char *dot = strrchr(stem, '.');
    size_t length = dot ? (size_t)(dot - stem) : strlen(stem);
    while (length > MOST_STEM_BYTES || (length > 0 && (stem[length] & 0xc0) == 0x80))
        length--; /* to the start of a character */
    return g_strdup_printf("%04" PRId64 "-%.*s", position, (int)length, stem);
}

/* Percent-encoding keeps a name such as "../x" inside the folder, and two names apart. One that is
 * too long ends in a digest of the whole. */
static char *tensor_file(const char *name) {
    g_autofree char *escaped = g_uri_escape_string(name, NULL, FALSE);
    if (strlen(escaped) <= MOST_TENSOR_NAME_BYTES)
        return g_strdup_printf("%s.npy", escaped);
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, name, -1);
    return g_strdup_printf("%.*s+%.*s.npy", MOST_TENSOR_NAME_BYTES - DIGEST_DIGITS - 1, escaped,
                           DIGEST_DIGITS, digest);
}

/* The set of the files that a run's folder could get. */
static GHashTable *own_files(const GpnpuProgram *program) {
    GHashTable *names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_hash_table_add(names, g_strdup(saturation_file));
    for (guint index = 0; index < program->outputs->len; index++)
        g_hash_table_add(names, tensor_file(gpnpu_program_output(program, index)->name));
    for (guint index = 0; index < program->tensors->len; index++)
        g_hash_table_add(names, tensor_file(gpnpu_program_tensor(program, index)->name));
    return names;
}

static bool is_own_folder(const GPtrArray *inputs, const char *name) {
    guint64 position = g_ascii_strtoull(name, NULL, 10);
    if (position >= inputs->len)
        return false;
    g_autofree char *own =
        input_folder((int64_t)position, ((GpnpuInput *)inputs->pdata[position])->name);
    return g_str_has_prefix(name, own) &&
           g_regex_match_simple("^(-\\d{4,})?\\z", name + strlen(own), G_REGEX_RAW, 0);
}

/* `files` is NULL for a folder of some other input. */
static bool claim_run(const char *path, GHashTable *files, GPtrArray *earlier, GError **error) {
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    for (const char *name = NULL; folder && (name = g_dir_read_name(folder));) {
        g_autofree char *file = g_build_filename(path, name, NULL);
        if (files && g_hash_table_contains(files, name)) {
            if (!outputs_claim(file, error))
                return false;
            g_ptr_array_add(earlier, g_steal_pointer(&file));
        } else if (g_str_has_suffix(name, ".npy")) {
            return command_misuse(
                error,
                "%s is a result of other inputs or another program, and would be mixed with "
                "these; remove it, or give --outputs another folder",
                file);
        }
    }
    return true;
}

GPtrArray *saving_claim(const GpnpuProgram *program, const GPtrArray *inputs, const char *folder,
                        GError **error) {
    g_autoptr(GPtrArray) earlier = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) files = own_files(program);
    g_autoptr(GDir) runs = g_dir_open(folder, 0, NULL);
    for (const char *name = NULL; runs && (name = g_dir_read_name(runs));) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        if (g_regex_match_simple("^\\d{4,}-", name, G_REGEX_RAW, 0) &&
            !claim_run(path, is_own_folder(inputs, name) ? files : NULL, earlier, error))
            return NULL;
    }
    return g_steal_pointer(&earlier);
}

/* What is made from now on grants no one a right that `path` denies them. */
static void keep_as_private_as(const char *path) {
    struct stat status;
    if (stat(path, &status) != 0)
        return;
    mode_t readers = status.st_mode & (S_IRGRP | S_IROTH);
    mode_t granted = S_IRWXU | status.st_mode | readers >> 2; /* a reader may enter a folder */
    if (status.st_gid != getegid() && !(readers & S_IROTH))
        granted &= ~(mode_t)S_IRWXG; /* those were another group's */
    umask(umask(ACCESSPERMS) | (ACCESSPERMS & ~granted));
}

bool saving_remove(const GPtrArray *earlier, GError **error) {
    for (guint index = 0; index < earlier->len; index++) {
        const char *path = earlier->pdata[index];
        g_autofree char *folder = g_path_get_dirname(path);
        keep_as_private_as(path);
        keep_as_private_as(folder);
        if (unlink(path) != 0)
            return gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: %s", path, g_strerror(errno));
        (void)rmdir(folder); /* once it is empty */
    }
    return true;
}

static bool save_tensor(const char *folder, const char *name, const GpnpuTensor *tensor,
                        GError **error) {
    g_autofree char *file = tensor_file(name);
    g_autofree char *path = g_build_filename(folder, file, NULL);
    return gpnpu_npy_save(tensor, path, error);
}

static bool save_saturation(const char *folder, const GpnpuRun *run, GError **error) {
    g_autofree char *path = g_build_filename(folder, saturation_file, NULL);
    g_autofree char *advice = gpnpu_saturation_advice(run);
    g_autofree char *line = g_strconcat(advice, "\n", NULL);
    return gpnpu_file_save(path, line, strlen(line), error);
}

bool saving_write(const GpnpuProgram *program, const GpnpuResult *result, const char *folder,
                  GError **error) {
    g_autofree char *name = input_folder(result->position, result->input);
    g_autofree char *own = result->row >= 0 || result->window.index > 0
                               ? g_strdup_printf("%s/%s-%04" PRId64, folder, name,
                                                 MAX(result->row, result->window.index))
                               : g_strdup_printf("%s/%s", folder, name);
    if (g_mkdir_with_parents(own, 0777) != 0)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: %s", own, g_strerror(errno));
    const GpnpuRun *run = result->run;
    if (run->saturated && !save_saturation(own, run, error))
        return false;
    for (int index = 0; index < run->capture_count; index++)
        if (!save_tensor(own, run->captures[index].name, run->captures[index].tensor, error))
            return false;
    for (int index = 0; index < run->output_count; index++)
        if (run->outputs[index] && !save_tensor(own, gpnpu_program_output(program, index)->name,
                                                run->outputs[index], error))
            return false;
    return true;
}
