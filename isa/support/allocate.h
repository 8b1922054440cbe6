/* Memory whose size a file or a machine description chooses. Our limits allow more than a small
 * host has, so where GLib would abort, these fail with an error that says how much was wanted,
 * and for `what`. */
#ifndef ISA_ALLOCATE_H
#define ISA_ALLOCATE_H

#include <gpnpu/base.h>

/* The host provides a large block's pages only as they are touched. Free it with g_free. */
void *allocate_zeros(size_t bytes, const char *what, GError **error);
/* Changes the size of `block`, which may be NULL. After a failure it is as it was. */
void *allocate_again(void *block, size_t bytes, const char *what, GError **error);

#endif
