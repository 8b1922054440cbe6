/* The KEY = VALUE lines of an INI file, such as a machine's or a technology's. */
#ifndef ISA_SETTINGS_H
#define ISA_SETTINGS_H

#include <gpnpu/base.h>

typedef struct {
    char *key; /* in lower case, with '_' for '-' */
    char *value;
    int line;
} Setting;

/* An array of Setting, in the file's order; sections mean nothing. `origin` names it in errors. */
GArray *settings_parse(const char *text, size_t size, const char *origin, GError **error);

/* Text without the blanks around it. Pasted text brings no-break and zero-width spaces, which
 * become plain ones or go. The caller frees it. */
char *settings_trim(const char *text);

#endif
