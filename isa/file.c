/* Whole files in and out, with errors of the form "PATH: cause". */
#include "isa/allocate.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(FILE, fclose)

static bool fail_by_errno(const char *path, GError **error) {
    return gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: %s", path, g_strerror(errno));
}

/* A pipe or a device does not tell its size, so the room doubles until the file ends within it or
 * has passed the limit. A regular file needs only the first room, which has a byte to spare. */
static GBytes *read_all(FILE *file, size_t told_bytes, size_t most_bytes, GError **error) {
    enum { LEAST_ROOM_BYTES = 4096 };
    g_autofree char *contents = NULL;
    size_t size = 0;
    while (MAX(size, told_bytes) <= most_bytes) {
        size_t room = MAX(MAX(told_bytes + 1, 2 * size), LEAST_ROOM_BYTES);
        room = MIN(room - 1, most_bytes) + 1;
        char *larger = allocate_again(contents, room, "reading it", error);
        if (!larger)
            return NULL;
        contents = larger;
        size += fread(contents + size, 1, room - size, file);
        if (ferror(file)) {
            gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s", g_strerror(errno));
            return NULL;
        }
        if (size < room)
            return g_bytes_new_take(g_steal_pointer(&contents), size);
    }
    gpnpu_fail(error, GPNPU_ERROR_INPUT, "larger than the limit of %zu MB", most_bytes >> 20);
    return NULL;
}

GBytes *gpnpu_file_load(const char *path, size_t most_bytes, GError **error) {
    g_autoptr(FILE) file = fopen(path, "rbe");
    struct stat status;
    if (!file || fstat(fileno(file), &status) != 0) {
        fail_by_errno(path, error);
        return NULL;
    }
    GBytes *contents = read_all(file, (size_t)status.st_size, most_bytes, error);
    if (!contents)
        g_prefix_error(error, "%s: ", path);
    return contents;
}

static bool write_in_place(const char *path, const void *bytes, size_t length, GError **error) {
    g_autoptr(FILE) file = fopen(path, "wbe");
    return (file && fwrite(bytes, 1, length, file) == length && fflush(file) == 0) ||
           fail_by_errno(path, error);
}

bool gpnpu_file_save(const char *path, const void *bytes, size_t length, GError **error) {
    /* Renaming a new file over a device, a pipe or a link such as /dev/stdout would destroy it. */
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return write_in_place(path, bytes, length, error);
    g_autofree char *resolved = realpath(path, NULL);
    g_autoptr(GError) failure = NULL;
    if (g_file_set_contents(resolved ? resolved : path, bytes, (gssize)length, &failure))
        return true;
    /* GLib's message names its temporary file, and ends with the cause. */
    const char *cause = g_strrstr(failure->message, ": ");
    return gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: %s", path,
                      cause ? cause + 2 : failure->message);
}
