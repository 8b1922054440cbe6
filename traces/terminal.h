/* What the terminal reports share. */
#ifndef TRACES_TERMINAL_H
#define TRACES_TERMINAL_H

#include <gpnpu/text.h>

/* Appends one line, escaped as a whole. */
void terminal_line(GString *text, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Appends a blank line and the table. */
void terminal_table(GString *text, const GpnpuTable *table);

/* Appends "LABEL  75.00% (3 of 4)", with the label in a column of TERMINAL_LABEL_WIDTH. */
enum { TERMINAL_LABEL_WIDTH = 24 };
void terminal_share(GString *text, const char *label, int64_t part, int64_t whole);
/* Where a list has `shown` of `count` rows, says which query gives them all. */
void terminal_rest(GString *text, size_t shown, int64_t count, const char *query);

/* Only before the first cell. */
void terminal_add_column(GpnpuTable *table, const char *heading);

#endif
