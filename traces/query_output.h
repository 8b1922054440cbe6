/* The rows of a query as a table, CSV or JSON. */
#ifndef TRACES_QUERY_OUTPUT_H
#define TRACES_QUERY_OUTPUT_H

#include "traces/database.h"

/* Steps through `statement`, within a transaction that the caller holds, and writes its rows. The
 * last of them stay in `text`, for the caller to write once the transaction has succeeded. */
void query_output_write(GpnpuProfile *profile, sqlite3_stmt *statement, GpnpuQueryFormat format,
                        GString *text, FILE *stream);

#endif
