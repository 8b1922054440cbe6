/* Keeps what a subcommand writes from replacing what it reads, a database, or another output.
 *
 * Before any work, a subcommand first claims every file that it will write, and then asks that each
 * of its inputs be spared. A clash is wrong usage. Any path or list here may be NULL. */
#ifndef GPNPU_OUTPUTS_H
#define GPNPU_OUTPUTS_H

#include <gpnpu/jobs.h>

/* Fails where `path` could not be written, holds a database or is claimed already. */
bool outputs_claim(const char *path, GError **error);

/* What an earlier output of the same sort looks like. */
typedef struct {
    const char *what;    /* "a program" */
    const char *suffix;  /* a name that ends so vouches for the file; may be NULL */
    const char *pattern; /* or else its first 4 kB must match this regular expression */
} OutputKind;

extern const OutputKind output_program, output_tensor;

/* Also fails where `path` holds something of another kind, which a slip would otherwise destroy. */
bool outputs_claim_kind(const char *path, const OutputKind *kind, GError **error);
/* Whether any claimed file exists. If none does, there is no input to destroy. */
bool outputs_replace_any(void);

/* Each fails where one of the files is claimed. */
bool outputs_spare(const char *path, GError **error);
bool outputs_spare_all(const char *const *paths, GError **error);
/* The files in a list of NAME=VALUE. */
bool outputs_spare_values(const char *const *settings, GError **error);
bool outputs_spare_inputs(const GPtrArray *inputs, GError **error); /* of GpnpuInput */
/* Also where it has yet to be made. */
bool outputs_spare_database(const char *path, GError **error);

#endif
