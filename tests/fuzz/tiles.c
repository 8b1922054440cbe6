/* A tile program's text, which starts with "# PASS CORES". Its kernel calls are of the
 * graph in tiles.ir. */
#include "tests/fuzz/fuzz.h"

#include "compiler/graph/text.h"
#include "compiler/model.h"
#include "isa/support/embed.h"

#include <string.h>

ISA_EMBED(graph_text, "tests/fuzz/tiles.ir");

static const GpnpuQuantised *quantised_graph(void) {
    static GpnpuQuantised *quantised;
    if (!quantised) {
        Graph *graph = graph_parse(graph_text, strlen(graph_text), "fuzz", NULL);
        g_autoptr(GpnpuModel) model = model_from_graph(graph, "fuzz");
        quantised = gpnpu_quantise(model, NULL, NULL);
    }
    return quantised;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    g_autofree char *text = g_strndup((const char *)data, size);
    g_auto(GStrv) words = g_strsplit_set(text, " \n", 4);
    if (g_strv_length(words) < 3)
        return 0;
    GpnpuMachine machine = gpnpu_machine_default();
    gpnpu_machine_set(&machine, "num_cores", words[2], NULL);
    g_autoptr(GError) error = NULL;
    g_autofree char *after =
        gpnpu_run_tile_pass(quantised_graph(), text, words[1], &machine, NULL, &error);
    fuzz_accepted(after, &error);
    return 0;
}
