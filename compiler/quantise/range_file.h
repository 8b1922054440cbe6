/* Range files: a Calibration as JSON. See docs/quantisation.md. */
#ifndef COMPILER_QUANTISE_RANGE_FILE_H
#define COMPILER_QUANTISE_RANGE_FILE_H

#include "compiler/quantise/statistics.h"

enum { RANGE_FILE_MAX_BYTES = 64 << 20 };

/* The result holds the file's own names. Errors start with `file_name`. */
Calibration *range_file_parse(const char *bytes, size_t length, const char *file_name,
                              GError **error);
Calibration *range_file_load(const char *path, GError **error);
/* The caller frees the text. */
char *range_file_print(Calibration *calibration, const Graph *graph);

#endif
