/* The import of a model file, and the float reference on what it accepts. */
#ifndef TESTS_FUZZ_IMPORT_H
#define TESTS_FUZZ_IMPORT_H

#include "compiler/import/import.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/reference.h"

static inline void fuzz_import(const uint8_t *data, size_t size, const char *name) {
    g_autoptr(GError) error = NULL;
    g_autoptr(GBytes) bytes = g_bytes_new_static(data, size);
    g_autoptr(ModelFile) model = model_file_parse(bytes, name, NULL, &error);
    if (model)
        g_free(model_file_digest(model));
    g_autoptr(Graph) graph = model ? import_graph(model, NULL, &error) : NULL;
    if (!fuzz_accepted(graph, &error))
        return;
    graph_verify(graph, &error);
    g_assert_no_error(error);
    if (fuzz_graph_is_small(graph))
        fuzz_run_reference(graph);
}

#endif
