/* A list is read whole and checked before any work, since a trial that was silently dropped or
 * doubled would bend every figure. */
#include "programs/jobs/studies/trials.h"

#include "programs/jobs/listing.h"
#include "programs/jobs/studies/rows.h"

#include <string.h>

void trial_list_clear(TrialList *list) {
    g_clear_pointer(&list->trials, g_array_unref);
    g_clear_pointer(&list->strings, g_ptr_array_unref);
}

void trial_list_add(TrialList *list, const Trial *trial) {
    if (!list->trials)
        list->trials = g_array_new(FALSE, FALSE, sizeof(Trial));
    g_array_append_vals(list->trials, trial, 1);
}

char *trial_list_keep(TrialList *list, char *text) {
    if (!list->strings)
        list->strings = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(list->strings, text);
    return text;
}

static char *existing_input(const char *folder, const char *name, const char *suffix) {
    g_autofree char *file = g_strconcat(name, suffix, NULL);
    g_autofree char *path =
        g_path_is_absolute(file) ? g_strdup(file) : g_build_filename(folder, file, NULL);
    bool exists = g_file_test(path, G_FILE_TEST_IS_REGULAR) ||
                  (!*suffix && *name && listing_is_data_set(path));
    return exists ? g_steal_pointer(&path) : NULL;
}

char *trial_find_input(const char *folder, const char *name) {
    g_autofree char *upper_name = g_ascii_strup(name, -1);
    g_autofree char *with_slashes = g_strdelimit(g_strdup(name), "\\", '/');
    char *path = existing_input(folder, name, "");
    if (!path && strchr(name, '\\'))
        return trial_find_input(folder, with_slashes);
    for (const char *const *suffix = listing_suffixes; !path && *suffix; suffix++) {
        g_autofree char *upper_suffix = g_ascii_strup(*suffix, -1);
        path = existing_input(folder, name, *suffix);
        path = path ? path : existing_input(folder, name, upper_suffix);
        path = path ? path : existing_input(folder, upper_name, *suffix);
    }
    return path;
}

/* The same for all names that could stand for one file, and for few others. */
static void *stem_hash(const char *name) {
    const char *stem = name;
    for (; *name; name++)
        stem = *name == '/' || *name == '\\' ? name + 1 : stem;
    guint hash = 0;
    for (; *stem && *stem != '.'; stem++)
        hash = hash * 33 + (guchar)g_ascii_tolower(*stem);
    return GUINT_TO_POINTER(hash);
}

/* The stems of more than one trial. Only for these need the folder be asked. */
static GHashTable *find_shared_stems(const TrialList *list) {
    GHashTable *shared = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < trial_list_length(list); i++) {
        void *stem = stem_hash(trial_list_get(list, i)->name);
        if (!g_hash_table_add(seen, stem))
            g_hash_table_add(shared, stem);
    }
    return shared;
}

static char *identify(const char *folder, const char *name) {
    g_autofree char *path = folder ? trial_find_input(folder, name) : NULL;
    return path ? g_canonicalize_filename(path, NULL) : g_strdup(name);
}

static bool say_the_same(const Trial *first, const Trial *second) {
    return first->truth == second->truth && g_strcmp0(first->attack, second->attack) == 0 &&
           g_strcmp0(first->codec, second->codec) == 0 &&
           g_strcmp0(first->subset, second->subset) == 0;
}

bool trial_list_finish(TrialList *list, const char *folder, const GpnpuObserver *observer,
                       GError **error) {
    g_autoptr(GHashTable) shared_stems = find_shared_stems(list);
    g_autoptr(GHashTable) firsts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    guint count = trial_list_length(list), kept = 0;
    for (guint i = 0; i < count; i++) {
        const Trial *trial = trial_list_get(list, i);
        bool may_repeat = g_hash_table_contains(shared_stems, stem_hash(trial->name));
        g_autofree char *identity = may_repeat ? identify(folder, trial->name) : NULL;
        const Trial *first = identity ? g_hash_table_lookup(firsts, identity) : NULL;
        if (first && !say_the_same(first, trial))
            return rows_refuse(list->origin, trial->line, error,
                               "%s is listed twice, and line %d says otherwise of it", trial->name,
                               first->line);
        if (first && kept == i)
            gpnpu_observer_warn(observer,
                                "%s: line %d: %s is listed twice; every trial counts once",
                                list->origin, trial->line, trial->name);
        if (first)
            continue;
        if (identity)
            g_hash_table_insert(firsts, g_steal_pointer(&identity), trial_list_get(list, kept));
        *trial_list_get(list, kept++) = *trial;
    }
    if (!kept)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: it lists no trials", list->origin);
    g_array_set_size(list->trials, kept);
    return true;
}
