/* A program's description as JSON, which the program file and assembly text both carry. */
#ifndef ISA_METADATA_H
#define ISA_METADATA_H

#include <gpnpu/program.h>
#include <jansson.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_t, json_decref)

/* An object whose members, "program", "input", "output", "length", "region", "tensor", "watch" and
 * "feed", are each a list of records. A member's name is also the assembler's directive for one
 * such record. */
json_t *metadata_to_json(const GpnpuProgram *program);
bool metadata_from_json(GpnpuProgram *program, json_t *all, GError **error);

enum { METADATA_KINDS = 8 };
const char *metadata_kind_name(int kind);
/* Adds one record, or for "program" sets the members that it has. */
bool metadata_add(GpnpuProgram *program, const char *kind, json_t *record, GError **error);

/* One line of JSON, in ASCII. The caller frees it with g_free. */
char *metadata_text(const json_t *value);

#endif
