/* ONNX import, and the float reference on what it accepts. */
#include "tests/fuzz/fuzz.h"

#include "compiler/import/import.h"
#include "tests/fuzz/reference.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    g_autoptr(GError) error = NULL;
    g_autoptr(GBytes) bytes = g_bytes_new_static(data, size);
    g_autoptr(ModelFile) model = model_file_parse(bytes, "fuzz", NULL, &error);
    g_autoptr(Graph) graph = model ? import_graph(model, NULL, &error) : NULL;
    if (fuzz_accepted(graph, &error) && fuzz_graph_is_small(graph))
        fuzz_run_reference(graph);
    return 0;
}
