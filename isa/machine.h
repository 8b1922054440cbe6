/* The part of the machine description that is not public. */
#ifndef ISA_MACHINE_H
#define ISA_MACHINE_H

#include <gpnpu/machine.h>

#define MACHINE_MODIFIED " (modified)" /* ends the name of a machine that has been changed */

enum { MACHINE_MAX_BANKS = 64 };

/* Like gpnpu_machine_set, but also takes the keys `preset` and `name`. */
bool machine_file_apply(GpnpuMachine *machine, const char *key, const char *value, GError **error);

/* The name of preset `index`, or NULL past the last. */
const char *machine_preset_name(int index);

bool machine_equal(const GpnpuMachine *first, const GpnpuMachine *second); /* names aside */

/* For the manual's table of keys. */
const char *machine_key_meaning(int key);
bool machine_key_is_structural(int key);

#endif
