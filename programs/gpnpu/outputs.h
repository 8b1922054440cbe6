/* Keeps what a subcommand writes from replacing what it reads, a database, or another output.
 *
 * Before any work, a subcommand first claims every file that it will write, and then asks that each
 * of its inputs be spared. A clash is wrong usage. Any path or list here may be NULL. */
#ifndef GPNPU_OUTPUTS_H
#define GPNPU_OUTPUTS_H

#include <gpnpu/jobs.h>

/* Fails where `path` could not be written, holds a database or is claimed already. */
bool outputs_claim(const char *path, GError **error);
/* Whether any claimed file exists. If none does, there is no input to destroy. */
bool outputs_replace_any(void);

/* Each fails where one of the files is claimed. */
bool outputs_spare(const char *path, GError **error);
bool outputs_spare_all(const char *const *paths, GError **error);
bool outputs_spare_inputs(const GPtrArray *inputs, GError **error); /* of GpnpuInput */
/* Also where it has yet to be made. */
bool outputs_spare_database(const char *path, GError **error);

#endif
