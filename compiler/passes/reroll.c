/* Rolls an unrolled LSTM up again, as PyTorch's newer exporter or a loop over LSTMCell writes it.
 *
 * A step is h = sigmoid(o) * tanh(c), with c = sigmoid(f) * c' + sigmoid(i) * tanh(g), where each
 * gate is a constant plus rows of one or two matmuls, however the sums are grouped. A chain of
 * steps with the same weights becomes one matmul for all the inputs, and one recurrent node. */
#include "compiler/passes/passes.h"

#include "compiler/passes/layer.h"

#include <math.h>

/* In the order of OP_RECURRENT. */
enum { GATE_INPUT, GATE_OUTPUT, GATE_FORGET, GATE_CANDIDATE, GATES };
enum { MAX_SUM_DEPTH = 4 };

/* One matmul's share of the gates. */
typedef struct {
    Node *matmul;
    View rows;                    /* the row of the matmul that each of the batch takes */
    int64_t first_channel[GATES]; /* of each gate */
    unsigned gates_seen;
} Projection;

typedef struct Step {
    Node *hidden, *cell;
    Reading earlier_cell;
    int64_t batch, units;
    Projection projections[2]; /* once linked: the input's, then the hidden state's */
    float *bias;               /* gates x units */
    struct Step *earlier, *later;
} Step;

static void step_free(void *step) {
    if (step)
        g_free(((Step *)step)->bias);
    g_free(step);
}

static bool operand(const Reading *reading, MapFunction function, int index, Reading *result) {
    *result = *reading;
    return node_is_map(reading->base, function) && !reading->base->pinned &&
           reading_descend(result, reading->base->inputs[index]);
}

/* Takes sigmoid(gate) * other apart. `side` is the operand that should be the sigmoid. */
static bool gated(const Reading *reading, int side, Reading *gate, Reading *other) {
    Reading sigmoid;
    return operand(reading, MAP_MUL, side, &sigmoid) && operand(&sigmoid, MAP_SIGMOID, 0, gate) &&
           operand(reading, MAP_MUL, 1 - side, other);
}

static bool gated_tanh(const Reading *reading, Reading *gate, Reading *argument) {
    Reading other;
    for (int side = 0; side < 2; side++)
        if (gated(reading, side, gate, &other) && operand(&other, MAP_TANH, 0, argument))
            return true;
    return false;
}

static bool add_projection(Step *step, const Reading *term, int gate) {
    Node *matmul = term->base;
    View indices[3];
    if (matmul->operation != OP_MATMUL || !is_layer(matmul) || matmul->pinned ||
        !product_is_linear(&matmul->product) ||
        !view_split(&term->shape, &term->view, &matmul->shape, indices) ||
        indices[1].strides[1] != 0 || indices[2].strides[0] != 0 ||
        indices[2].strides[1] != (step->units > 1))
        return false;
    Projection *projection = step->projections;
    if (projection->matmul && projection->matmul != matmul)
        projection++;
    if (!projection->matmul)
        *projection = (Projection){.matmul = matmul, .rows = indices[1]};
    if (projection->matmul != matmul || projection->gates_seen >> gate & 1 ||
        projection->rows.offset != indices[1].offset ||
        projection->rows.strides[0] != indices[1].strides[0])
        return false;
    projection->gates_seen |= 1U << gate;
    projection->first_channel[gate] = indices[2].offset;
    for (int64_t unit = 0; unit < step->units && matmul->product.bias; unit++)
        step->bias[gate * step->units + unit] += matmul->product.bias[indices[2].offset + unit];
    return true;
}

/* The same for each of the batch, or it is no bias. */
static bool add_constant(Step *step, const Reading *term, int gate) {
    const float *values = term->base->data + term->view.offset;
    for (int64_t unit = 0; unit < step->units; unit++, values += term->view.strides[1]) {
        for (int64_t row = 1; row < step->batch; row++)
            if (values[row * term->view.strides[0]] != values[0])
                return false;
        step->bias[gate * step->units + unit] += values[0];
    }
    return true;
}

static bool add_terms(Step *step, const Reading *sum, int gate, int depth) {
    Reading first, second;
    if (sum->base->operation == OP_CONSTANT)
        return add_constant(step, sum, gate);
    if (!operand(sum, MAP_ADD, 0, &first) || !operand(sum, MAP_ADD, 1, &second))
        return add_projection(step, sum, gate);
    return depth < MAX_SUM_DEPTH && add_terms(step, &first, gate, depth + 1) &&
           add_terms(step, &second, gate, depth + 1);
}

static bool find_gates(Step *step, Reading *gates) {
    Reading hidden = {step->hidden, {2, {step->batch, step->units}}, {0, {step->units, 1}}};
    Reading cell, kept, added;
    if (!gated_tanh(&hidden, &gates[GATE_OUTPUT], &cell) || !reading_is_reshape(&cell))
        return false;
    step->cell = cell.base;
    for (int side = 0; side < 2; side++)
        if (operand(&cell, MAP_ADD, side, &kept) && operand(&cell, MAP_ADD, 1 - side, &added) &&
            gated_tanh(&added, &gates[GATE_INPUT], &gates[GATE_CANDIDATE]))
            return gated(&kept, 0, &gates[GATE_FORGET], &step->earlier_cell) ||
                   gated(&kept, 1, &gates[GATE_FORGET], &step->earlier_cell);
    return false;
}

static Step *parse_step(Node *node) {
    Step step = {.hidden = node, .units = last_extent(node)};
    Reading gates[GATES];
    if (!node_is_map(node, MAP_MUL))
        return NULL;
    step.batch = node_elements(node) / step.units;
    if (!find_gates(&step, gates))
        return NULL;
    step.bias = g_new0(float, (size_t)(GATES * step.units));
    bool valid = true;
    for (int gate = 0; gate < GATES; gate++)
        valid = valid && add_terms(&step, &gates[gate], gate, 0);
    for (int i = 0; i < 2; i++)
        valid &= step.projections[i].matmul ? step.projections[i].gates_seen == (1U << GATES) - 1
                                            : i > 0;
    if (valid)
        return g_memdup2(&step, sizeof step);
    g_free(step.bias);
    return NULL;
}

/* The rows that a projection multiplies, as batch x columns. */
static Reading projected(const Step *step, const Projection *projection) {
    Node *left = projection->matmul->inputs[0];
    int64_t columns = last_extent(left);
    Reading rows = {
        left,
        {2, {step->batch, columns}},
        {projection->rows.offset * columns, {projection->rows.strides[0] * columns, 1}}};
    Reading merged = rows;
    return reading_descend(&merged, left) ? merged : rows;
}

static bool is_whole(const Reading *reading, const Node *node) {
    return reading->base == node && reading_is_reshape(reading);
}

static bool same_weights(const Projection *first, const Projection *second) {
    return first->matmul && second->matmul &&
           first->matmul->inputs[1] == second->matmul->inputs[1] &&
           memcmp(first->first_channel, second->first_channel, sizeof first->first_channel) == 0;
}

static void swap_projections(Step *step) {
    Projection first = step->projections[0];
    step->projections[0] = step->projections[1];
    step->projections[1] = first;
}

static bool recurs(const Step *step, const Step *earlier) {
    Reading state = projected(step, &step->projections[1]);
    return is_whole(&state, earlier->hidden);
}

/* A first step with no second projection started from zeros, if its bias is that of the next. */
static void try_link(Step *earlier, Step *step) {
    if (earlier->later || earlier->units != step->units || !step->projections[1].matmul ||
        !is_whole(&step->earlier_cell, earlier->cell))
        return;
    if (!recurs(step, earlier))
        swap_projections(step);
    if (!earlier->earlier && same_weights(&earlier->projections[1], &step->projections[0]))
        swap_projections(earlier);
    if (!recurs(step, earlier) || !same_weights(&earlier->projections[0], &step->projections[0]) ||
        (earlier->projections[1].matmul &&
         !same_weights(&earlier->projections[1], &step->projections[1])))
        return;
    for (int64_t i = 0; i < GATES * step->units; i++)
        if (!(fabsf(earlier->bias[i] - step->bias[i]) <= 1e-6F * (1 + fabsf(step->bias[i]))))
            return;
    earlier->later = step;
    step->earlier = earlier;
}

/* Cuts a chain short before the first input that might depend on the chain itself. Returns its
 * length. */
static int64_t settle_chain(Step *first) {
    int64_t length = 1;
    for (Step *step = first; step->later; length++) {
        Reading input = projected(step->later, &step->later->projections[0]);
        if (node_base(input.base)->index >= first->hidden->index) {
            step->later = step->later->earlier = NULL;
            break;
        }
        step = step->later;
    }
    return length;
}

typedef struct {
    Step *first, *last;
    int64_t length;
    bool reverse;
    int64_t *positions; /* by node index: 1 + the step of the result that it is, or 0 */
    Node *rolled;
} Chain;

static Node *materialise(Graph *graph, const Reading *reading) {
    return graph_view(graph, reading->base, &reading->shape, &reading->view);
}

static Layer gate_layer(const Step *step, const Projection *projection) {
    Layer layer = layer_of(projection->matmul);
    g_autofree int64_t *rows = g_new(int64_t, GATES * step->units);
    for (int64_t i = 0; i < GATES * step->units; i++)
        rows[i] = projection->first_channel[i / step->units] + i % step->units;
    layer_select_rows(&layer, rows, GATES * step->units);
    return layer;
}

/* The inputs of all steps, one below the other. */
static Node *stack_inputs(Graph *graph, const Chain *chain) {
    g_autoptr(GPtrArray) parts = g_ptr_array_new();
    for (const Step *step = chain->reverse ? chain->last : chain->first; step;
         step = chain->reverse ? step->earlier : step->later) {
        Reading rows = projected(step, &step->projections[0]);
        concat_append(graph, parts, materialise(graph, &rows), 0);
    }
    Node *stack = graph_concat(graph, 0, (int)parts->len, (Node **)parts->pdata);
    return graph_reshape(graph, stack, SHAPE(1, stack->shape.extents[0], last_extent(stack)));
}

static Node *roll(Graph *graph, const Chain *chain) {
    const Step *first = chain->first;
    int64_t width = GATES * first->units;
    g_auto(Layer) input = gate_layer(first, &first->projections[0]);
    graph_set_origin(graph, first->projections[0].matmul->name,
                     first->projections[0].matmul->source);
    input.image = stack_inputs(graph, chain);
    memcpy(layer_bias(&input), first->bias, (size_t)width * sizeof(float));
    Node *gates =
        graph_reshape(graph, layer_build(graph, &input), SHAPE(chain->length, first->batch, width));

    graph_set_origin(graph, first->hidden->name, NULL);
    g_auto(Layer) state = gate_layer(first, &first->later->projections[1]);
    Node *hidden = graph_fill(graph, SHAPE(first->batch, first->units), 0);
    if (first->projections[1].matmul) {
        Reading given = projected(first, &first->projections[1]);
        hidden = materialise(graph, &given);
    }
    Recurrence recurrence = {CELL_LSTM, chain->reverse, chain->last->cell->user_count > 1};
    Node *cell = materialise(graph, &first->earlier_cell);
    Node *weights = graph_constant(graph, SHAPE(width, first->units), state.weights);
    return graph_recurrent(graph, &recurrence, gates, weights, hidden, cell);
}

static Node *step_of_chain(Graph *graph, Node *node, void *context) {
    Chain *chain = context;
    if (chain->positions[node->index] == 0)
        return NULL;
    if (!chain->rolled)
        chain->rolled = roll(graph, chain);
    Node *step = graph_slice(graph, chain->rolled, 0, chain->positions[node->index] - 1, 1, 1);
    return graph_reshape(graph, step, &node->shape);
}

static bool replace_chain(Graph *graph, Step *first, int64_t length) {
    g_autofree int64_t *positions = g_new0(int64_t, graph->nodes->len);
    Reading inputs[] = {projected(first, &first->projections[0]),
                        projected(first->later, &first->later->projections[0])};
    Chain chain = {.first = first, .last = first, .length = length, .positions = positions};
    chain.reverse =
        inputs[0].base == inputs[1].base && inputs[1].view.offset < inputs[0].view.offset;
    int64_t done = 0;
    for (Step *step = first; step; step = step->later, done++) {
        positions[step->hidden->index] = chain.reverse ? length - done : done + 1;
        chain.last = step;
    }
    if (chain.last->cell->user_count > 1)
        positions[chain.last->cell->index] = length + 1;
    return rewrite_once(graph, step_of_chain, &chain);
}

/* One at a time, since one chain's inputs may be another's results. */
static bool reroll_first_chain(Graph *graph) {
    g_autoptr(GPtrArray) steps = g_ptr_array_new_with_free_func(step_free);
    g_autoptr(GHashTable) by_cell = g_hash_table_new(NULL, NULL);
    GRAPH_EACH_NODE (node, graph) {
        Step *step = parse_step(node);
        if (!step)
            continue;
        g_ptr_array_add(steps, step);
        Step *earlier = g_hash_table_lookup(by_cell, step->earlier_cell.base);
        if (earlier)
            try_link(earlier, step);
        g_hash_table_insert(by_cell, step->cell, step);
    }
    for (guint i = 0; i < steps->len; i++) {
        Step *step = steps->pdata[i];
        int64_t length = step->earlier ? 0 : settle_chain(step);
        if (length > 1)
            return replace_chain(graph, step, length);
    }
    return false;
}

bool pass_reroll(Graph *graph) {
    bool changed = false;
    while (reroll_first_chain(graph))
        changed = true;
    return changed;
}
