/* Reads and writes whole files, with errors of the form "PATH: cause". */
#include "programs/jobs/files.h"

#include <gpnpu/jobs.h>

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(FILE, fclose)

bool file_fail(const char *path, GError **error) {
    return gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: %s", path, g_strerror(errno));
}

GBytes *file_load(const char *path, int64_t most_bytes, GError **error) {
    g_autoptr(FILE) file = fopen(path, "rbe");
    struct stat status;
    if (!file || fstat(fileno(file), &status) != 0) {
        file_fail(path, error);
        return NULL;
    }
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    uint8_t piece[1 << 16];
    while (MAX(status.st_size, bytes->len) <= most_bytes && !feof(file) && !ferror(file))
        g_byte_array_append(bytes, piece, (guint)fread(piece, 1, sizeof piece, file));
    if (feof(file) && bytes->len <= most_bytes)
        return g_byte_array_free_to_bytes(g_steal_pointer(&bytes));
    if (ferror(file))
        file_fail(path, error);
    else
        gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: larger than the limit of %" PRId64 " MB", path,
                   most_bytes >> 20);
    return NULL;
}

static bool write_in_place(const char *path, const void *bytes, size_t length, GError **error) {
    g_autoptr(FILE) file = fopen(path, "wbe");
    return (file && fwrite(bytes, 1, length, file) == length && fflush(file) == 0) ||
           file_fail(path, error);
}

bool gpnpu_file_save(const char *path, const void *bytes, size_t length, GError **error) {
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return write_in_place(path, bytes, length, error);
    g_autoptr(GError) cause = NULL;
    return g_file_set_contents(path, bytes, (gssize)length, &cause) ||
           gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: %s", path, cause->message);
}
