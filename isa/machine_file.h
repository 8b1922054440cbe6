/* What the assembler shares with the reader of machine files. */
#ifndef ISA_MACHINE_FILE_H
#define ISA_MACHINE_FILE_H

#include <gpnpu/machine.h>

/* Like gpnpu_machine_set, but also takes the keys `preset` and `name`. */
bool machine_file_apply(GpnpuMachine *machine, const char *key, const char *value, GError **error);

#endif
