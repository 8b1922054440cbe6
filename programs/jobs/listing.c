/* Turns the paths that a user names into one GpnpuInput for each run. A folder gives the entries
 * that look like inputs, so a README, a licence or the model itself may lie among them. */
#include "programs/jobs/listing.h"

#include <gpnpu/jobs.h>

const char *const listing_suffixes[] = {".flac", ".wav",  ".mp3", ".ogg",  ".m4a", ".npy",  ".pb",
                                        ".oga",  ".opus", ".aac", ".mp4",  ".aif", ".aiff", ".au",
                                        ".caf",  ".w64",  ".mka", ".webm", ".sph", NULL};

GpnpuInput *gpnpu_input_new(const char *name, GPtrArray *tensors) {
    GpnpuInput *input = g_new(GpnpuInput, 1);
    input->name = g_strdup(name);
    input->tensors = tensors ? g_ptr_array_ref(tensors) : NULL;
    return input;
}

void gpnpu_input_free(GpnpuInput *input) {
    if (!input)
        return;
    g_clear_pointer(&input->tensors, g_ptr_array_unref);
    g_free(input->name);
    g_free(input);
}

bool listing_has_suffix(const char *path, const char *suffix) {
    const char *dot = strrchr(path, '.');
    return dot && g_ascii_strcasecmp(dot, suffix) == 0;
}

bool listing_is_data_set(const char *path) {
    g_autofree char *whole_path = g_canonicalize_filename(path, NULL);
    g_autofree char *name = g_path_get_basename(whole_path);
    g_autofree char *first_output = g_build_filename(path, "output_0.pb", NULL);
    return (g_str_has_prefix(name, "test_data_set_") && g_file_test(path, G_FILE_TEST_IS_DIR)) ||
           g_file_test(first_output, G_FILE_TEST_EXISTS);
}

bool listing_looks_like_input(const char *path) {
    for (const char *const *suffix = listing_suffixes; *suffix; suffix++)
        if (listing_has_suffix(path, *suffix))
            return true;
    return listing_is_data_set(path);
}

static int compare_names(const void *first, const void *second) {
    return strcmp((*(GpnpuInput *const *)first)->name, (*(GpnpuInput *const *)second)->name);
}

static GPtrArray *list_folder(const char *path) {
    GPtrArray *entries = g_ptr_array_new();
    g_autoptr(GDir) folder = listing_is_data_set(path) ? NULL : g_dir_open(path, 0, NULL);
    for (const char *name = NULL; folder && (name = g_dir_read_name(folder));) {
        g_autofree char *entry = g_build_filename(path, name, NULL);
        if (name[0] != '.' && listing_looks_like_input(entry))
            g_ptr_array_add(entries, gpnpu_input_new(entry, NULL));
    }
    g_ptr_array_sort(entries, compare_names);
    return entries;
}

GPtrArray *gpnpu_inputs_list(const char *const *paths) {
    GPtrArray *inputs = g_ptr_array_new_with_free_func((GDestroyNotify)gpnpu_input_free);
    for (; paths && *paths; paths++) {
        GPtrArray *entries = list_folder(*paths);
        if (entries->len == 0)
            g_ptr_array_add(entries, gpnpu_input_new(*paths, NULL));
        g_ptr_array_extend_and_steal(inputs, entries);
    }
    return inputs;
}
