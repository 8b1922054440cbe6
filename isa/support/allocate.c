/* See isa/support/allocate.h. Each asks for at least a byte, since GLib gives NULL for none. */
#include "isa/support/allocate.h"

#include "isa/integer.h"

static void *checked(void *block, size_t bytes, const char *what, GError **error) {
    if (!block)
        gpnpu_fail(error, GPNPU_ERROR_CAPACITY,
                   "not enough memory: this host cannot provide %" G_GINT64_FORMAT " MB for %s",
                   divide_up((int64_t)bytes, 1 << 20), what);
    return block;
}

void *allocate_zeros(size_t bytes, const char *what, GError **error) {
    return checked(g_try_malloc0(MAX(bytes, 1)), bytes, what, error);
}

void *allocate_again(void *block, size_t bytes, const char *what, GError **error) {
    return checked(g_try_realloc(block, MAX(bytes, 1)), bytes, what, error);
}
