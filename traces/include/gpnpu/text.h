/* Text for people and for other programs: escaping, numbers and tables. */
#ifndef GPNPU_TEXT_H
#define GPNPU_TEXT_H

#include <gpnpu/base.h>

/* `text` as one line that is safe on a terminal: control characters, direction overrides and bytes
 * that are not UTF-8 become visible escapes such as \x1b. The caller frees it. */
char *gpnpu_text_escape(const char *text);
/* "1,234,567". The caller frees it. */
char *gpnpu_text_count(int64_t count);

/* A table for the terminal. Cells are escaped, and columns of numbers are set flush right. */
typedef struct GpnpuTable GpnpuTable;

/* The headings end with NULL. */
GpnpuTable *gpnpu_table_new(const char *heading, ...) G_GNUC_NULL_TERMINATED;
/* Each adds one cell. Cells fill the table row by row. */
void gpnpu_table_add(GpnpuTable *table, const char *format, ...) G_GNUC_PRINTF(2, 3);
void gpnpu_table_add_count(GpnpuTable *table, int64_t count);
/* The caller frees it. */
char *gpnpu_table_text(const GpnpuTable *table);
void gpnpu_table_free(GpnpuTable *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GpnpuTable, gpnpu_table_free)

#endif
