/* IR text. What parses must run, and parse again once printed. */
#include "tests/fuzz/fuzz.h"

#include "compiler/graph/text.h"
#include "tests/fuzz/reference.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    g_autoptr(GError) error = NULL;
    g_autoptr(Graph) graph = graph_parse((const char *)data, size, "fuzz", &error);
    if (!fuzz_accepted(graph, &error) || !fuzz_graph_is_small(graph))
        return 0;
    fuzz_run_reference(graph);
    g_autofree char *text = graph_print(graph, PRINT_EXACT);
    graph_free(graph_parse(text, strlen(text), "printed", &error));
    g_assert_no_error(error);
    return 0;
}
