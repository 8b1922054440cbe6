/* Writes ONNX files for tests, from a few statements with semicolons between:
 *
 *     opset 13; input x float batch 3; weight w int64 2 = 1 -1; inner t float 1 3;
 *     y = Slice x _ w axis=1 alpha=0.5 pads=1,2 mode=edge; z = my.domain:Median y; output z
 *
 * A node is named after its first output, and "_" is an input left out. The nodes between
 * "function NAME INPUT OUTPUT" and "end" make a function of the domain "local". */
#ifndef TESTS_IMPORT_SKETCH_H
#define TESTS_IMPORT_SKETCH_H

#include <glib.h>
#include <stdint.h>

GBytes *sketch_model(const char *text);

/* Fields of a Protocol Buffers message, for what a sketch cannot say. */
void put_integer(GString *message, int field, int64_t number);
void put_text(GString *message, int field, const char *text);
/* Frees `inner`. */
void put_message(GString *message, int field, GString *inner);

#endif
