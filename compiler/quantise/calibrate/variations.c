/* Each kind of input has a rule that changes a tensor of the user's for variation number n. */
#include "compiler/quantise/calibrate/variations.h"

#include "compiler/graph/functions.h"
#include "compiler/quantise/calibrate/runs.h"
#include "compiler/quantise/nodes.h"

enum {
    VARIATIONS = 6,
    DEEPEST_SEARCH = 6, /* maps and views between an input and the node that shows its kind */
    LEAST_MASK_ELEMENTS = 2,
};

/* A gain for each variation of audio, or 0 for as loud as a file can be. */
static const float AUDIO_GAINS[VARIATIONS] = {0, 0x1p-2F, 0x1p-4F, 0, 0x1p-3F, 0x1p-5F};

typedef struct {
    bool is_audio, is_condition;
    const Node *table; /* that it indexes */
} Role;

static void assign_role(Role *roles, const Node *node, const Node *table, int depth) {
    node = node_base(node);
    if (node->operation == OP_INPUT && !table)
        roles[node->index].is_condition = true;
    else if (node->operation == OP_INPUT && node->integral)
        roles[node->index].table = table;
    for (int i = 0; node->operation == OP_MAP && depth > 0 && i < node->input_count; i++)
        assign_role(roles, node->inputs[i], table, depth - 1);
}

static Role *find_roles(const Graph *graph, Calibration *calibration) {
    Role *roles = g_new0(Role, graph->nodes->len);
    GRAPH_EACH_NODE (node, graph) {
        if (node->operation == OP_INPUT)
            roles[node->index].is_audio = calibration_of(calibration, node)->grid == PCM_STEP;
        else if (node->operation == OP_GATHER && node->inputs[0]->operation == OP_CONSTANT)
            assign_role(roles, node->inputs[1], node->inputs[0], DEEPEST_SEARCH);
        else if (node_is_map(node, MAP_SELECT))
            assign_role(roles, node->inputs[0], NULL, DEEPEST_SEARCH);
    }
    return roles;
}

static void change_level(GpnpuTensor *audio, int variation) {
    float gain = AUDIO_GAINS[variation];
    if (gain == 0)
        gain = 1 / (float)MAX(runs_tensor_peak(audio), PCM_STEP);
    for (int64_t i = gpnpu_shape_elements(&audio->shape); i-- > 0;)
        audio->data[i] *= gain;
}

typedef struct {
    int64_t index;
    float peak;
} Row;

static int compare_peaks(const void *first, const void *second) {
    const Row *one = first, *other = second;
    return one->peak != other->peak ? (one->peak < other->peak ? 1 : -1)
                                    : (one->index > other->index) - (one->index < other->index);
}

/* Every other token is one of the rows with the greatest values, and the rest are any. */
static void change_tokens(GpnpuTensor *tokens, const Node *input, const Node *table,
                          int variation) {
    int64_t count = table->shape.extents[0], length = table->shape.extents[1];
    if (has_pinned_scale(input))
        count = CLAMP((int64_t)input->format.high + 1, 1, count);
    g_autofree Row *rows = g_new0(Row, count);
    for (int64_t row = 0; row < count; row++) {
        rows[row].index = row;
        for (int64_t k = 0; k < length; k++)
            rows[row].peak = MAX(rows[row].peak, fabsf(table->data[row * length + k]));
    }
    qsort(rows, (size_t)count, sizeof *rows, compare_peaks);
    g_autoptr(GRand) random = g_rand_new_with_seed((guint32)variation);
    for (int64_t i = 0; i < node_elements(input); i++) {
        int64_t rank = i % 2 ? g_rand_int_range(random, 0, (gint32)count)
                             : (i / 2 * VARIATIONS + variation) % count;
        tokens->data[i] = (float)rows[rank].index;
    }
}

static bool is_unused_mask(const GPtrArray *runs, guint position, const Node *input) {
    float first = runs_sample(runs, 0, 1)[position]->data[0];
    for (guint run = 0; run < runs->len; run++) {
        const GpnpuTensor *tensor = runs_sample(runs, (int)run, (int)runs->len)[position];
        for (int64_t i = 0; i < node_elements(input); i++)
            if (tensor->data[i] != first)
                return false;
    }
    return (first == 0 || first == 1) && input->shape.rank > 0 &&
           input->shape.extents[input->shape.rank - 1] >= LEAST_MASK_ELEMENTS;
}

/* Hides all but the first half, quarter, eighth... of each row. */
static void add_padding(GpnpuTensor *mask, const Node *input, int variation) {
    int64_t length = input->shape.extents[input->shape.rank - 1];
    float hidden = input->mask < 0 ? input->mask : 1 - mask->data[0];
    for (int64_t i = 0; i < node_elements(input); i++)
        if (i % length >= MAX(length >> (variation + 1), 1))
            mask->data[i] = hidden;
}

/* Returns whether the input has a rule. */
static bool vary(GpnpuTensor *tensor, const GPtrArray *runs, guint position, const Node *input,
                 Role role, int variation) {
    if (role.is_audio)
        change_level(tensor, variation);
    else if (role.table)
        change_tokens(tensor, input, role.table, variation);
    else if (role.is_condition && is_unused_mask(runs, position, input))
        add_padding(tensor, input, variation);
    else
        return false;
    g_clear_pointer(&tensor->integers, g_free);
    return true;
}

GPtrArray *variations_of(const Graph *graph, const GPtrArray *runs, Calibration *calibration) {
    g_autofree Role *roles = find_roles(graph, calibration);
    GPtrArray *varied = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    for (int variation = 0; variation < VARIATIONS; variation++) {
        const GpnpuTensor *const *original = runs_sample(runs, variation, VARIATIONS);
        g_autoptr(GPtrArray) run =
            g_ptr_array_new_with_free_func((GDestroyNotify)gpnpu_tensor_free);
        bool differs = false;
        for (guint i = 0; i < graph->inputs->len; i++) {
            const Node *input = graph->inputs->pdata[i];
            g_ptr_array_add(run, runs_copy_tensor(original[i]));
            differs |= vary(run->pdata[i], runs, i, input, roles[input->index], variation);
        }
        if (!differs)
            break;
        g_ptr_array_add(varied, g_steal_pointer(&run));
    }
    return varied;
}
