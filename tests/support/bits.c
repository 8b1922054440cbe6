/* The simulator against the integer reference: see bits.h. */
#include "tests/support/bits.h"

#include "compiler/arithmetic/reference.h"
#include "compiler/graph/text.h"
#include "compiler/schedule/schedule.h"
#include "tests/support/support.h"

#include <inttypes.h>

int64_t support_saturated(const GpnpuRun *run, const char *tensor) {
    int64_t count = 0;
    for (int index = 0; index < run->saturation_count; index++)
        if (strcmp(run->saturations[index].tensor, tensor) == 0)
            count += run->saturations[index].count;
    return count;
}

void support_check_bits(const Graph *graph, unsigned tuning, const GpnpuTensor *const *inputs,
                        const GpnpuRun *run) {
    if (!integer_run_is_exact(graph))
        return;
    g_autofree int64_t *counts = g_new0(int64_t, graph->nodes->len);
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) outputs =
        integer_run(graph, schedule_arithmetic(tuning), inputs, counts, &error);
    ck_assert_no_error(error);
    for (guint output = 0; output < outputs->len; output++) {
        const GpnpuTensor *wanted = outputs->pdata[output], *got = run->outputs[output];
        for (int64_t i = gpnpu_shape_elements(&wanted->shape); i-- > 0;)
            if (gpnpu_tensor_get(got, i) != gpnpu_tensor_get(wanted, i))
                ck_abort_msg("element %" PRId64 " is %.10g, and %.10g in the reference\n%.2000s", i,
                             gpnpu_tensor_get(got, i), gpnpu_tensor_get(wanted, i),
                             graph_print(graph, PRINT_BRIEF));
    }
    GRAPH_EACH_NODE (node, graph)
        if (support_saturated(run, node->name) != counts[node->index])
            ck_abort_msg("%" PRId64 " of %s saturated, and %" PRId64 " in the reference\n%.2000s",
                         support_saturated(run, node->name), node->name, counts[node->index],
                         graph_print(graph, PRINT_BRIEF));
}
