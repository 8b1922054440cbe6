/* Reading files whole, with a limit. */
#ifndef GPNPU_JOBS_FILES_H
#define GPNPU_JOBS_FILES_H

#include <gpnpu/base.h>

/* `path` may be a pipe. The error names it. */
GBytes *file_load(const char *path, int64_t most_bytes, GError **error);

/* Fails with `path` and what errno says. */
bool file_fail(const char *path, GError **error);

#endif
