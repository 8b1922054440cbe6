/* Range files: a Calibration as JSON. See docs/quantisation.md. */
#ifndef COMPILER_QUANTISE_RANGES_H
#define COMPILER_QUANTISE_RANGES_H

#include "compiler/quantise/calibration.h"

enum { RANGES_MAX_BYTES = 64 << 20 };

/* The result holds the file's own names. Errors start with `file_name`. */
Calibration *ranges_parse(const char *text, size_t length, const char *file_name, GError **error);
Calibration *ranges_load(const char *path, GError **error);
/* The caller frees the text. */
char *ranges_print(Calibration *calibration, const Graph *graph);

/* The same ranges under the names of `graph`, which passes made from `model`. `model_names` has
 * every tensor of the model's file; a name that is none of those is refused as a misspelling. */
Calibration *ranges_match(Calibration *given, const Graph *graph, const Graph *model,
                          const GPtrArray *model_names, GError **error);
/* Replaces whatever `given` knows. */
void ranges_override(Calibration *calibration, Calibration *given);
/* The same for the row peaks alone. They decide which tensors `graph` will come to have, so they
 * are needed before ranges_match can be called. */
void ranges_override_row_peaks(Calibration *calibration, Calibration *given, const Graph *graph);

#endif
