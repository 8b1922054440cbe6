/* Whole files in and out, with errors of the form "PATH: cause". */
#include "isa/support/allocate.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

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

/* Copies text, or with no `copy` only counts its lines. Joined files have a mark at each start. */
static size_t copy_lines(const char *text, size_t size, char *copy) {
    size_t lines = 1;
    for (const char *end = text + size; text < end; text++) {
        if (end - text >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0) {
            text += 2;
        } else if (*text != '\r' || text + 1 == end || text[1] != '\n') {
            bool ends_line = *text == '\r' || *text == '\n';
            lines += ends_line;
            if (copy)
                *copy++ = (char)(ends_line ? '\n' : *text);
        }
    }
    return lines;
}

char *gpnpu_text_decode(const void *bytes, size_t size, const char *origin, GError **error) {
    const char *text = size ? bytes : "";
    const char *invalid = NULL;
    if (!g_utf8_validate_len(text, size, &invalid)) {
        gpnpu_fail(error, GPNPU_ERROR_INPUT,
                   "%s:%zu: is not UTF-8 text; if it is UTF-16 or Latin-1, save it as UTF-8",
                   origin, copy_lines(text, (size_t)(invalid - text), NULL));
        return NULL;
    }
    char *copy = allocate_zeros(size + 1, "reading it", error);
    if (copy)
        copy_lines(text, size, copy);
    else
        g_prefix_error(error, "%s: ", origin);
    return copy;
}

char *gpnpu_text_load(const char *path, size_t most_bytes, GError **error) {
    g_autoptr(GBytes) file = gpnpu_file_load(path, most_bytes, error);
    return file ? gpnpu_text_decode(g_bytes_get_data(file, NULL), g_bytes_get_size(file), path,
                                    error)
                : NULL;
}

static bool write_all(FILE *file, const void *bytes, size_t length) {
    return (!length || fwrite(bytes, 1, length, file) == length) && fflush(file) == 0;
}

static bool write_in_place(const char *path, const void *bytes, size_t length, GError **error) {
    g_autoptr(FILE) file = fopen(path, "wbe");
    return (file && write_all(file, bytes, length)) || fail_by_errno(path, error);
}

/* Lets nobody at the new file who could not reach the old one. Only root may give a file away, and
 * where even the group cannot be kept, the group's rights do not pass to ours. */
static bool copy_permissions(int descriptor, const char *old_path, const struct stat *old) {
    static const char access_list[] = "system.posix_acl_access";
    bool has_group = fchown(descriptor, old->st_uid, old->st_gid) == 0 ||
                     fchown(descriptor, (uid_t)-1, old->st_gid) == 0;
    g_autofree char *list = g_malloc(XATTR_SIZE_MAX);
    ssize_t list_bytes = getxattr(old_path, access_list, list, XATTR_SIZE_MAX);
    if (list_bytes <= 0)
        fremovexattr(descriptor, access_list); /* which the folder may have handed down */
    else if (fsetxattr(descriptor, access_list, list, (size_t)list_bytes, 0) != 0)
        return false;
    /* A file system without modes refuses this, and has none to keep. */
    fchmod(descriptor, old->st_mode & (has_group ? ACCESSPERMS : S_IRWXU | S_IRWXO));
    return true;
}

/* `old` is NULL where there is no file yet. Leaves the cause of a failure in errno. */
static bool write_and_rename(const char *path, const struct stat *old, const void *bytes,
                             size_t length) {
    g_autofree char *folder = g_path_get_dirname(path);
    g_autofree char *draft = g_build_filename(folder, ".gpnpu-XXXXXX", NULL);
    int descriptor = g_mkstemp_full(draft, O_WRONLY | O_CLOEXEC, old ? 0600 : 0666);
    if (descriptor < 0)
        return false;
    FILE *file = fdopen(descriptor, "wb");
    bool done = file && (!old || copy_permissions(descriptor, path, old)) &&
                write_all(file, bytes, length) && (!old || fsync(descriptor) == 0);
    done = (file ? fclose(file) : close(descriptor)) == 0 && done && rename(draft, path) == 0;
    int cause = errno;
    if (!done)
        unlink(draft);
    errno = cause;
    return done;
}

bool gpnpu_file_save(const char *path, const void *bytes, size_t length, GError **error) {
    struct stat old;
    bool exists = stat(path, &old) == 0;
    /* A rename would destroy a device, a pipe, or a link to a file that is yet to be made. */
    if (exists ? !S_ISREG(old.st_mode) : g_file_test(path, G_FILE_TEST_IS_SYMLINK))
        return write_in_place(path, bytes, length, error);
    g_autofree char *resolved = realpath(path, NULL);
    /* It would also get past a file's write protection. */
    return ((!exists || access(path, W_OK) == 0) &&
            write_and_rename(resolved ? resolved : path, exists ? &old : NULL, bytes, length)) ||
           fail_by_errno(path, error);
}
