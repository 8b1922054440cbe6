/* Turns the paths that a user names into GpnpuInputs. A folder gives the entries
 * that look like inputs, so a README, a licence or the model itself may lie among them. */
#include "programs/jobs/listing.h"

#include <gpnpu/jobs.h>

#define TENSOR_SUFFIXES ".npy", ".pb"
#define PICTURE_SUFFIXES ".jpg", ".jpeg", ".png", ".webp", ".bmp"
#define AUDIO_SUFFIXES                                                                             \
    ".flac", ".wav", ".mp3", ".ogg", ".m4a", ".oga", ".opus", ".aac", ".mp4", ".aif", ".aiff",     \
        ".au", ".caf", ".w64", ".mka", ".webm", ".sph"

const char *const listing_suffixes[] = {AUDIO_SUFFIXES, TENSOR_SUFFIXES, PICTURE_SUFFIXES, NULL};

static const char *const *const suffixes_by_kind[LISTING_OTHER] = {
    [LISTING_TENSOR] = (const char *const[]){TENSOR_SUFFIXES, NULL},
    [LISTING_PICTURE] = (const char *const[]){PICTURE_SUFFIXES, NULL},
    [LISTING_AUDIO] = (const char *const[]){AUDIO_SUFFIXES, NULL},
};

GpnpuInput *gpnpu_input_new(const char *name, GPtrArray *tensors) {
    GpnpuInput *input = g_new0(GpnpuInput, 1);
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

ListingKind listing_kind(const char *path) {
    for (ListingKind kind = 0; kind < LISTING_OTHER; kind++)
        for (const char *const *suffix = suffixes_by_kind[kind]; *suffix; suffix++)
            if (listing_has_suffix(path, *suffix))
                return kind;
    return LISTING_OTHER;
}

bool listing_looks_like_input(const char *path) {
    return listing_kind(path) != LISTING_OTHER || listing_is_data_set(path);
}

/* Compares the numbers at the two places, of any length, and moves past them. */
static int compare_numbers(const char **first, const char **second) {
    const char *one = *first + strspn(*first, "0"), *other = *second + strspn(*second, "0");
    size_t one_digits = strspn(one, "0123456789"), other_digits = strspn(other, "0123456789");
    *first = one + one_digits;
    *second = other + other_digits;
    if (one_digits != other_digits)
        return one_digits < other_digits ? -1 : 1;
    return memcmp(one, other, one_digits);
}

/* strverscmp takes a leading zero for a fraction, and GLib's collation follows the locale. */
int listing_compare(const char *first, const char *second) {
    const char *one = first, *other = second;
    int order = 0;
    while (order == 0 && (*one || *other)) {
        if (g_ascii_isdigit(*one) && g_ascii_isdigit(*other))
            order = compare_numbers(&one, &other);
        else
            order = (unsigned char)*one++ - (unsigned char)*other++;
    }
    return order ? order : strcmp(first, second);
}

static int compare_names(const void *first, const void *second) {
    return listing_compare((*(GpnpuInput *const *)first)->name,
                           (*(GpnpuInput *const *)second)->name);
}

static void mark_incidental(GPtrArray *entries) {
    guint pictures = 0;
    for (guint index = 0; index < entries->len; index++)
        pictures += listing_kind(((GpnpuInput *)entries->pdata[index])->name) == LISTING_PICTURE;
    for (guint index = 0; pictures > 0 && pictures < entries->len && index < entries->len;
         index++) {
        GpnpuInput *input = entries->pdata[index];
        ListingKind kind = listing_kind(input->name);
        input->incidental = kind == LISTING_PICTURE || kind == LISTING_AUDIO;
    }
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
    mark_incidental(entries);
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
