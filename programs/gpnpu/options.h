/* The options that most subcommands share, and the readers of their values. */
#ifndef GPNPU_OPTIONS_H
#define GPNPU_OPTIONS_H

#include "command.h"
#include "outputs.h"

#include <gpnpu/values.h>

extern const GOptionEntry machine_options[]; /* --machine, --set */
extern const GOptionEntry kernel_options[];  /* --kernels */

/* Turns a failure of a library's parser into wrong usage. Returns false. */
bool options_misused(GError **error);

/* The parsers of <gpnpu/values.h>, whose failure is wrong usage here. */
bool options_integer(const char *option, const char *text, int64_t least, int64_t most,
                     int64_t *value, GError **error);
bool options_real(const char *option, const char *text, double *value, GError **error);
bool options_choice(const char *option, const char *text, const char *choices, int *value,
                    GError **error);

/* outputs_spare for the machine file and the libraries of kernels. */
bool options_spare_files(GError **error);

/* Changes `machine` as the options say. */
bool options_machine(GpnpuMachine *machine, GError **error);
const char *const *options_machine_settings(void);
const char *const *options_kernel_files(void);

#endif
