/* Finds cases, and runs many of them side by side. */
#include <gpnpu/lowering.h>

#include "programs/jobs/queue.h"

static bool collect_cases(const char *folder, GPtrArray *paths, GError **error) {
    g_autoptr(GDir) entries = g_dir_open(folder, 0, NULL);
    if (!entries)
        return gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: %s", folder, g_strerror(errno));
    for (const char *name = g_dir_read_name(entries); name; name = g_dir_read_name(entries)) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        bool descends =
            g_file_test(path, G_FILE_TEST_IS_DIR) && !g_file_test(path, G_FILE_TEST_IS_SYMLINK);
        if (descends && !collect_cases(path, paths, error))
            return false;
        if (!descends && *name != '.' && g_str_has_suffix(name, ".case"))
            g_ptr_array_add(paths, g_steal_pointer(&path));
    }
    return true;
}

static gint by_path(gconstpointer first, gconstpointer second) {
    return strcmp(*(const char *const *)first, *(const char *const *)second);
}

GPtrArray *gpnpu_case_find(const char *path, GError **error) {
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    if (!g_file_test(path, G_FILE_TEST_IS_DIR))
        g_ptr_array_add(paths, g_strdup(path));
    else if (!collect_cases(path, paths, error))
        return NULL;
    if (paths->len == 0) {
        gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: holds no .case files", path);
        return NULL;
    }
    g_ptr_array_sort(paths, by_path);
    return g_steal_pointer(&paths);
}

typedef struct {
    const char *path;
    GpnpuCaseResult *result;
} Item;

typedef struct {
    const GpnpuCaseSuite *suite;
    Queue queue;
    guint started;
} Progress;

static void *next_case(void *user) {
    Progress *progress = user;
    if (progress->started == progress->suite->paths->len)
        return NULL;
    Item *item = g_new0(Item, 1);
    item->path = progress->suite->paths->pdata[progress->started++];
    return item;
}

static void run_case(void *user, const QueueWorker *worker G_GNUC_UNUSED, void *pointer) {
    Item *item = pointer;
    g_autoptr(GError) error = NULL;
    item->result = gpnpu_case_run(item->path, &((Progress *)user)->suite->options, &error);
    if (item->result)
        return;
    item->result = g_new0(GpnpuCaseResult, 1);
    item->result->failure = g_strdup(error->message);
}

static bool deliver_case(void *user, void *pointer, GError **error G_GNUC_UNUSED) {
    Progress *progress = user;
    const Item *item = pointer;
    progress->suite->on_result(progress->suite->user, item->path, item->result);
    progress->queue.done++;
    return true;
}

static void free_item(void *item) {
    gpnpu_case_result_free(((Item *)item)->result);
    g_free(item);
}

bool gpnpu_case_suite_run(const GpnpuCaseSuite *suite, GError **error) {
    Progress progress = {.suite = suite};
    progress.queue = (Queue){.threads = queue_threads(suite->threads, suite->paths->len),
                             .next = next_case,
                             .work = run_case,
                             .deliver = deliver_case,
                             .free_item = free_item,
                             .user = &progress,
                             .observer = suite->observer,
                             .stage = "testing",
                             .total = suite->paths->len};
    return queue_run(&progress.queue, error);
}
