/* The IR as text, a line for each node: see docs/ir.md. */
#ifndef COMPILER_GRAPH_TEXT_H
#define COMPILER_GRAPH_TEXT_H

#include "compiler/graph/graph.h"

typedef enum {
    PRINT_BRIEF, /* for reading: long lists of numbers are left out */
    PRINT_EXACT, /* graph_parse gives the same graph back, custom nodes aside */
} PrintDetail;

/* The caller frees the text. */
char *graph_print(const Graph *graph, PrintDetail detail);

enum {
    GRAPH_TEXT_MAX_BYTES = 64 << 20,
    GRAPH_TEXT_MAX_CONSTANT_ELEMENTS = 1 << 25,
    GRAPH_TEXT_MAX_VIEW_DEPTH = 64,
    GRAPH_TEXT_SAVED_FACTOR = 16, /* on the first two, for the quantised graph of a real model */
};

/* Returns a verified, tidy graph. Errors start with `file_name` and the line. */
Graph *graph_parse(const char *bytes, size_t length, const char *file_name, GError **error);
/* The same for the part of a file from `first_line` on, which it cuts up. */
Graph *graph_parse_saved(char *text, int first_line, const char *file_name, GError **error);

#endif
