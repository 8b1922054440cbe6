/* Picks one option for each group. Noises add up and so do cycles, which makes this a knapsack: all
 * groups start at their cheapest, and widenings are taken in the order of noise removed per cycle.
 * They are taken at any cost until the noise is tolerable, and after that while they pay. */
#include "compiler/quantise/formats/formats.h"

#include "compiler/graph/feeds.h"
#include "compiler/kernels/custom.h"
#include "compiler/quantise/calibrate/stream.h"
#include "compiler/quantise/formats/options.h"
#include "compiler/quantise/nodes.h"

#include <math.h>

/* A widening pays where each 1% of cycles removes this many percent of the noise. */
static const double LEAST_RETURN = 10;
/* A softmax magnifies the errors of doubtful inputs, where either class is a fair answer. So a
 * classifier's probabilities may have this many times the noise of other values. */
static const double PROBABILITY_ALLOWANCE = 2.5;
/* All groups together may take this share of cycles for widths too cheap to argue about. */
static const double PETTY_SHARE = 0.02, PETTY_CYCLES = 24;
/* The share of the tolerable noise that 8-bit formats may spend on more headroom. */
static const double BYTE_HEADROOM_SHARE = 0.15;
/* However few the layers are, none gets more than its part among this many of the 16-bit share. */
enum { HEADROOM_SHARERS = 64 };
/* A short transfer over the external link takes this long whatever its width. */
static const double LINK_CYCLES = 200;

/* However small a model is, it can spare these: to start a program takes several times as long. */
static const double LEAST_SPARE_CYCLES = 200;

/* With no data only the cycles count, and random inputs would ask for widths that real ones do not.
 */
static const double UNCALIBRATED_NOISE = 0.1;

static const Policy POLICIES[] = {
    [GPNPU_PRECISION_AUTO] = {.least_mac_bits = 8,
                              .most_mac_bits = 32,
                              .least_stored_bits = 8,
                              .trifling_noise = 1e-7,
                              .tolerable_noise = 1e-3,
                              .spare_share = 0.05,
                              .ample_share = 0.1,
                              .wide_headroom_share = 0.1},
    [GPNPU_PRECISION_INT8] = {.least_mac_bits = 8,
                              .most_mac_bits = 8,
                              .least_stored_bits = 8,
                              .trifling_noise = 1e-7,
                              .tolerable_noise = 1e-4,
                              .spare_share = 0.03,
                              .ample_share = 0.1,
                              .wide_headroom_share = 0.1},
    [GPNPU_PRECISION_HIGH] = {.least_mac_bits = 16,
                              .most_mac_bits = 32,
                              .least_stored_bits = 16,
                              .trifling_noise = 1e-10,
                              .tolerable_noise = 1e-5,
                              .spare_share = 0.1},
};

typedef struct {
    Option options[MOST_OPTIONS];
    int count, chosen;
    bool is_multiplied, has_tail;
    bool is_port; /* an input or output that no MAC reads */
} Menu;

typedef struct {
    Menu *menu;
    int from, to;
    double noise, cycles; /* removed, and added */
} Widening;

bool formats_come_with_model(const Graph *graph) {
    bool quantises = false;
    GRAPH_EACH_NODE (node, graph) {
        quantises |= node->operation == OP_QUANTISE;
        if (node->operation == OP_RECURRENT || node->operation == OP_CUSTOM)
            return false;
        for (int i = 0; node_is_product(node) && i < node->input_count; i++) {
            const Node *source = node->inputs[i];
            while (!source->pinned && (node_only_moves(source) || node_is_map(source, MAP_COPY)))
                source = source->inputs[0];
            if (!has_pinned_scale(source) && !source->integral && !node_is_constant(source))
                return false;
        }
    }
    return quantises;
}

static void aim_at(Policy *policy, const FormatGoal *goal) {
    double tolerable = policy->tolerable_noise;
    if (goal->target_snr_db > 0) {
        tolerable = pow(10, -goal->target_snr_db / 10);
        policy->spare_share = 0;
    }
    tolerable /= MAX(goal->strictness, 1);
    policy->trifling_noise *= MIN(tolerable / policy->tolerable_noise, 1);
    policy->tolerable_noise = tolerable;
    if (goal->strictness >= FORMATS_BLIND_STRICTNESS) {
        policy->least_stored_bits = 32;
        policy->least_mac_bits = MIN(policy->most_mac_bits, 16);
    }
}

static bool gives_only_probabilities(const Graph *graph) {
    for (guint i = 0; i < graph->outputs->len; i++)
        if (!logits_of_softmax(g_array_index(graph->outputs, GraphOutput, i).node))
            return false;
    return true;
}

static Policy policy_for(const Graph *graph, const FormatGoal *goal) {
    Policy policy = POLICIES[goal->precision];
    policy.least_headroom = LEAST_HEADROOM_16;
    if (formats_come_with_model(graph)) {
        /* Its makers chose where to round, so nothing else should. */
        policy.least_stored_bits = 32;
        policy.prefers_bounds = true;
        policy.least_mac_bits = MIN(policy.most_mac_bits, 16);
    } else if (stream_has_states(graph) && !graph_context(graph)) {
        /* Errors come round again, and a few short steps say little of a whole stream's range. */
        policy.least_stored_bits = 16;
        policy.least_mac_bits = MIN(policy.most_mac_bits, 16);
        policy.least_headroom = 12;
        policy.tolerable_noise = MIN(policy.tolerable_noise, 2e-6);
        policy.trifling_noise = 1e-12; /* its quiet passages need the bits more */
    } else if (goal->precision == GPNPU_PRECISION_AUTO && gives_only_probabilities(graph)) {
        policy.tolerable_noise *= PROBABILITY_ALLOWANCE;
    }
    aim_at(&policy, goal);
    int layers = 1;
    GRAPH_EACH_NODE (node, graph)
        layers += node_is_product(node);
    policy.trifling_byte_noise = BYTE_HEADROOM_SHARE * policy.tolerable_noise / layers;
    policy.trifling_wide_noise =
        MAX(policy.wide_headroom_share * policy.tolerable_noise / MAX(layers, HEADROOM_SHARERS),
            policy.trifling_noise);
    if (goal->uncalibrated)
        policy.tolerable_noise = UNCALIBRATED_NOISE;
    return policy;
}

/* An option that widens only the weights keeps the reason of the one before. */
static void choose(Menu *menu, int index, GpnpuWidthReason reason) {
    const Option *narrowest = &menu->options[0], *before = &menu->options[menu->chosen];
    Option *after = &menu->options[index];
    after->reason = after->format.type == narrowest->format.type ? narrowest->reason
                    : after->format.type == before->format.type  ? before->reason
                                                                 : reason;
    menu->chosen = index;
}

static int cheapest(const Menu *menu) {
    int best = 0;
    for (int i = 1; i < menu->count; i++)
        best = menu->options[i].cycles < menu->options[best].cycles ? i : best;
    return best;
}

/* Of options that are equally exact, it takes the first. */
static void take_petty_widening(Menu *menu, double petty_cycles) {
    double affordable = menu->options[menu->chosen].cycles + petty_cycles;
    for (int i = 0; i < menu->count; i++) {
        const Option *option = &menu->options[i];
        double noise = menu->options[menu->chosen].noise;
        bool wider = i > menu->chosen && noise > 0 && option->noise <= noise;
        if (option->cycles <= affordable && (option->noise < noise || wider))
            choose(menu, i, GPNPU_WIDTH_FREE);
    }
}

static double return_of(const Widening *widening) {
    return widening->noise / MAX(widening->cycles, 1);
}

/* Walks the lower convex hull of the menu, and returns the noise that all of it would remove. */
static double list_widenings(Menu *menu, GArray *widenings) {
    int from = menu->chosen;
    for (;;) {
        Widening best = {menu, from, from, 0, 0};
        for (int to = 0; to < menu->count; to++) {
            Widening widening = {menu, from, to,
                                 menu->options[from].noise - menu->options[to].noise,
                                 menu->options[to].cycles - menu->options[from].cycles};
            best = return_of(&widening) > return_of(&best) ? widening : best;
        }
        if (best.to == from)
            return menu->options[menu->chosen].noise - menu->options[from].noise;
        g_array_append_val(widenings, best);
        from = best.to;
    }
}

static int compare_returns(const void *first, const void *second) {
    return (return_of(first) < return_of(second)) - (return_of(first) > return_of(second));
}

/* The option with the same weights and room for an outlier. */
static int roomy_option(const Menu *menu) {
    const Option *own = &menu->options[menu->chosen];
    for (int i = menu->chosen; menu->has_tail && i < menu->count; i++)
        if (menu->options[i].weight_type == own->weight_type &&
            gpnpu_type_bytes(menu->options[i].format.type) > 1)
            return i;
    return menu->chosen;
}

/* An input unlike any seen is lost at the first tensor that has no room for it. So where few are
 * left at 8 bits, it pays to be rid of them all. */
static void widen_stragglers(Menu *menus, int count, double affordable) {
    for (const Menu *menu = menus; menu < menus + count; menu++)
        affordable -= menu->options[roomy_option(menu)].cycles - menu->options[menu->chosen].cycles;
    for (Menu *menu = menus; affordable >= 0 && menu < menus + count; menu++)
        choose(menu, roomy_option(menu), GPNPU_WIDTH_OUTLIERS);
}

static void choose_options(Menu *menus, int count, const Policy *policy, double cycles) {
    for (int i = 0; i < count; i++) {
        choose(&menus[i], cheapest(&menus[i]), GPNPU_WIDTH_FREE);
        cycles += menus[i].options[menus[i].chosen].cycles;
    }
    double petty_cycles = MAX(PETTY_CYCLES, cycles * PETTY_SHARE / count);
    double noise = 0;
    double removable = 0;
    g_autoptr(GArray) widenings = g_array_new(false, false, sizeof(Widening));
    for (Menu *menu = menus; menu < menus + count; menu++) {
        cycles -= menu->options[menu->chosen].cycles;
        take_petty_widening(menu, MAX(petty_cycles, menu->is_port ? LINK_CYCLES : 0));
        cycles += menu->options[menu->chosen].cycles;
        noise += menu->options[menu->chosen].noise;
        removable += list_widenings(menu, widenings);
    }
    g_array_sort(widenings, compare_returns);
    double allowance = 1 + policy->spare_share;
    double budget =
        MAX(cycles * allowance, cycles + (policy->spare_share > 0 ? LEAST_SPARE_CYCLES : 0));
    for (guint i = 0; i < widenings->len; i++) {
        const Widening *widening = &g_array_index(widenings, Widening, i);
        bool needed = removable > policy->tolerable_noise;
        bool pays = widening->noise / noise >= LEAST_RETURN * widening->cycles / cycles &&
                    cycles + widening->cycles <= budget &&
                    noise > policy->ample_share * policy->tolerable_noise;
        if (widening->menu->chosen != widening->from || !(pays || needed))
            continue;
        /* The spare cycles are on top of a program that works, with 8-bit MACs. */
        budget += needed && !widening->menu->is_multiplied ? widening->cycles * allowance : 0;
        choose(widening->menu, widening->to, needed ? GPNPU_WIDTH_AIM : GPNPU_WIDTH_WORTHWHILE);
        noise -= widening->noise;
        removable -= widening->noise;
        cycles += widening->cycles;
    }
    widen_stragglers(menus, count, cycles * policy->spare_share);
}

/* A format that a group's one source settles by itself, or false. A maximum is exact in its input's
 * format, and so stays equal to the element that it came from. */
static bool inherited_format(const Group *group, GpnpuFormat *format) {
    const Node *first = group->members->pdata[0];
    if (group->is_pinned)
        return false;
    if (first->operation == OP_CUSTOM) {
        *format = custom_output_format(first);
        return true;
    }
    if ((!is_reduce(first, REDUCE_MAX) && !is_reduce(first, REDUCE_MIN)) ||
        group->demands.multiplied || group->demands.no_zero_point || group->demands.has_type ||
        !group->is_compared)
        return false;
    for (guint i = 1; i < group->members->len; i++)
        if (((const Node *)group->members->pdata[i])->operation != OP_VIEW)
            return false;
    *format = first->inputs[0]->format;
    return true;
}

/* A pinned member keeps its own bounds, which may be a clamp. */
static void apply(const Group *group, Option option) {
    const Node *first = group->members->pdata[0];
    if (inherited_format(group, &option.format))
        option.reason = first->operation == OP_CUSTOM ? GPNPU_WIDTH_KERNEL : GPNPU_WIDTH_POOLED;
    for (guint m = 0; m < group->members->len; m++) {
        Node *member = group->members->pdata[m];
        if (!has_pinned_scale(member))
            member->format = option.format;
        member->width_reason = option.reason;
    }
    for (guint l = 0; l < group->layers->len; l++) {
        Node *layer = group->layers->pdata[l];
        if (has_constant_weights(layer) && !layer->weights.values)
            layer->weights.type = option.weight_type;
    }
}

/* Whether nothing but `reduce` reads the group, by way of movers. */
static bool feeds_only(const Group *group, const Node *reduce) {
    const Node *node = reduce->inputs[0];
    guint count = 1;
    for (; node->user_count == 1 && (node->operation == OP_VIEW || node->operation == OP_PAD);
         count++)
        node = node->inputs[0];
    return node->user_count == 1 && count == group->members->len && node->operation != OP_INPUT &&
           node->operation != OP_CUSTOM && node->operation != OP_RECURRENT;
}

/* A maximum is the same whether its terms are rounded before it or it is after. So what only a pool
 * reads takes the pool's format, where that holds the small values too, and the pool only picks. */
static void round_before_pools(const Graph *graph, const Groups *groups) {
    for (int index = (int)graph->nodes->len; index-- > 0;) {
        const Node *pool = graph_node(graph, index);
        if (!is_reduce(pool, REDUCE_MAX))
            continue;
        const Group *terms = groups->of_node[pool->inputs[0]->index];
        double least = MAX(2 * MIN(terms->range.low, 0), terms->bounds.low);
        if (terms->is_pinned || terms->is_fused || terms->integral || !feeds_only(terms, pool) ||
            gpnpu_type_bytes(pool->format.type) > gpnpu_type_bytes(pool->inputs[0]->format.type) ||
            least < format_interval(&pool->format).low)
            continue;
        for (guint m = 0; m < terms->members->len; m++) {
            Node *member = terms->members->pdata[m];
            member->format = pool->format;
            member->width_reason = GPNPU_WIDTH_POOLED;
        }
    }
}

/* The functions that may follow curves share some noise by their sizes, as those say what a cheaper
 * curve saves. A curve's greatest error is twice its typical one. Sensitivities are of first order,
 * so an error must be small beside the range too. */
static void set_tolerances(Graph *graph, Calibration *calibration, const Policy *policy) {
    const double trifles_in_all = 2000, most_trifles = 150;
    double elements = 1;
    GRAPH_EACH_NODE (node, graph)
        if (node->operation == OP_MAP && node->function >= MAP_SQRT &&
            node->function <= MAP_SOFTPLUS)
            elements += (double)node_elements(node);
    GRAPH_EACH_NODE (node, graph) {
        double sensitivity = calibration_of(calibration, node)->sensitivity;
        double peak = MAX(-node->range[0], node->range[1]);
        double trifles = MIN(trifles_in_all * (double)node_elements(node) / elements, most_trifles);
        if (node->operation == OP_MAP && sensitivity > 0)
            node->tolerance =
                2 * sqrt(policy->trifling_noise) * MIN(sqrt(trifles / sensitivity), peak);
    }
}

FormatForecast formats_choose(Graph *graph, Calibration *calibration, const FormatGoal *goal) {
    Policy policy = policy_for(graph, goal);
    g_autoptr(Groups) groups = groups_find(graph);
    groups_describe(groups, graph, calibration);
    if (!formats_come_with_model(graph))
        set_tolerances(graph, calibration, &policy);
    int count = (int)groups->all->len;
    g_autofree Menu *menus = g_new0(Menu, count);
    for (int i = 0; i < count; i++) {
        const Group *group = groups->all->pdata[i];
        menus[i].count = options_list(group, &policy, calibration, menus[i].options);
        menus[i].is_multiplied = group->demands.multiplied;
        /* A quantised model leaves little to choose, and compiles the faster for no other prices.
         */
        Prices *prices = menus[i].count > 1 || !policy.prefers_bounds ? goal->prices : NULL;
        for (Option *option = menus[i].options; option < menus[i].options + menus[i].count;
             option++)
            option->cycles =
                price_of_group(prices, group, option->format.type, option->weight_type);
        menus[i].has_tail = group->tail > 0 && group->grid == 0;
        menus[i].is_port = group->external_elements > 0 && !group->demands.multiplied;
    }
    choose_options(menus, count, &policy, price_of_the_rest(graph));

    GRAPH_EACH_NODE (node, graph)
        if (!groups->of_node[node->index]) /* weights, which are never stored in it */
            node->format = gpnpu_format_plain(
                GPNPU_I32, MAX(MAX(-node->range[0], node->range[1]), 1e-30) / 0x1p30);
    FormatForecast forecast = {.tolerable_noise =
                                   policy.tolerable_noise * MAX(goal->strictness, 1)};
    double greatest = 0;
    for (int i = 0; i < count; i++) {
        const Group *group = groups->all->pdata[i];
        Option option = menus[i].options[menus[i].chosen];
        apply(group, option);
        if (group->is_pinned && group->fixed_member &&
            group->fixed_member->operation != OP_QUANTISE &&
            !group->integral) /* the user's pin, and not the model's own rounding */
            option.noise += group->sensitivity * pow(option.format.scale, 2) / 12;
        forecast.noise += option.noise;
        if (option.noise > greatest)
            forecast.noisiest = group->members->pdata[0];
        greatest = MAX(greatest, option.noise);
    }
    round_before_pools(graph, groups);
    return forecast;
}
