/* What the terminal reports share. */
#ifndef TRACES_TERMINAL_H
#define TRACES_TERMINAL_H

#include <gpnpu/text.h>

/* Appends one line, escaped as a whole. */
void terminal_line(GString *text, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Appends a blank line and the table. */
void terminal_table(GString *text, const GpnpuTable *table);

/* Only before the first cell. */
void terminal_add_column(GpnpuTable *table, const char *heading);

#endif
