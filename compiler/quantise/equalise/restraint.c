/* A raised channel has little room left for an input that it alone responds to, as a detector's
 * channels do to objects that calibration lacked. That risk is worth taking to stay at 8 bits, or
 * where 16 are too few. A tensor that gets 16 bits anyway, and has some to spare, keeps its range.
 */
#include "compiler/quantise/equalise/restraint.h"

#include "compiler/quantise/nodes.h"

#include <math.h>

/* Bits are to spare where this many steps up to the peak cause this share of the tolerable noise.
 */
static const double STEPS_TO_PEAK = 4096, SPARE_SHARE = 0.01;

static bool has_bits_to_spare(const Statistics *statistics, double tolerable_noise) {
    double step = interval_peak(statistics->range) / STEPS_TO_PEAK;
    return statistics->sensitivity * step * step / 12 <= SPARE_SHARE * tolerable_noise;
}

bool *restraint_find(const Graph *graph, Calibration *measured, Graph *draft,
                     Calibration *equalised, const FormatGoal *goal) {
    FormatForecast forecast = formats_choose(draft, equalised, goal);
    g_autofree bool *reaches_bytes = g_new0(bool, graph->nodes->len + 1);
    bool *restrained = g_new0(bool, graph->nodes->len + 1);
    for (int index = (int)graph->nodes->len; index-- > 0;) {
        const Node *node = graph_node(graph, index), *drafted = graph_find(draft, node->name);
        reaches_bytes[index] |=
            drafted && !node->integral && gpnpu_type_bytes(drafted->format.type) == 1;
        for (int i = 0; i < node->input_count && !node_is_product(node); i++)
            reaches_bytes[node->inputs[i]->index] |= reaches_bytes[index];
        restrained[index] =
            !reaches_bytes[index] &&
            has_bits_to_spare(calibration_of(measured, node), forecast.tolerable_noise);
    }
    return restrained;
}
