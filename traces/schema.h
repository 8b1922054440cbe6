/* The tables and views of a profile, in their versions. */
#ifndef TRACES_SCHEMA_H
#define TRACES_SCHEMA_H

#include "traces/database.h"

/* The scripts write these two into the file's header. */
enum { SCHEMA_APPLICATION_ID = 0x47504e50 /* "GPNP" */, SCHEMA_VERSION = 2 };

/* Brings a profile to SCHEMA_VERSION, within a transaction that the caller holds. An empty file has
 * version 0. */
void schema_upgrade(GpnpuProfile *profile, int version);

/* Whether a table, view or index of this name is a part of every profile, or else the user's. */
bool schema_has(const char *name);

#endif
