/* What the rest of the import needs of TFLite. */
#ifndef COMPILER_IMPORT_TFLITE_TFLITE_H
#define COMPILER_IMPORT_TFLITE_TFLITE_H

#include "compiler/import/file.h"

/* Whether the bytes carry TFLite's identifier. */
bool tflite_is_model(GBytes *bytes);
/* Fills in `model`, or gives up through its arena. */
void tflite_read_model(ModelFile *model, GBytes *bytes);

/* The operators that have a row, as Markdown for docs/tflite.md. The caller frees it. */
char *tflite_operator_manual(void);

#endif
