/* Whole files in and out, with errors of the form "PATH: cause". */
#include <gpnpu/base.h>

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(FILE, fclose)

static bool fail_by_errno(const char *path, GError **error) {
    return gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: %s", path, g_strerror(errno));
}

/* Reads in blocks and stops past the limit, since a pipe or a device does not tell its size. */
GBytes *gpnpu_file_load(const char *path, size_t most_bytes, GError **error) {
    g_autoptr(FILE) file = fopen(path, "rbe");
    struct stat status;
    if (!file || fstat(fileno(file), &status) != 0) {
        fail_by_errno(path, error);
        return NULL;
    }
    bool too_large = (size_t)status.st_size > most_bytes;
    g_autoptr(GByteArray) contents = g_byte_array_new();
    while (!too_large && !feof(file) && !ferror(file)) {
        uint8_t block[1 << 16];
        size_t size = fread(block, 1, sizeof block, file);
        too_large = contents->len + size > most_bytes;
        g_byte_array_append(contents, block, too_large ? 0 : (guint)size);
    }
    if (ferror(file))
        fail_by_errno(path, error);
    else if (too_large)
        gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: larger than the limit of %zu MB", path,
                   most_bytes >> 20);
    else
        return g_byte_array_free_to_bytes(g_steal_pointer(&contents));
    return NULL;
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
