/* The loop is one OP_RECURRENT where the layer is of the usual kind, and is otherwise unrolled into
 * primitives, step by step. */
#include "compiler/import/recurrent.h"

#include "compiler/import/reduce.h"

static const struct {
    int count;
    ActivationKind kinds[MAX_ACTIVATIONS];
} usual_activations[] = {
    [CELL_RNN] = {1, {ACTIVATION_TANH}},
    [CELL_GRU] = {2, {ACTIVATION_SIGMOID, ACTIVATION_TANH}},
    [CELL_LSTM] = {3, {ACTIVATION_SIGMOID, ACTIVATION_TANH, ACTIVATION_TANH}},
};

int recurrent_activation_count(Cell cell) {
    return usual_activations[cell].count;
}

ActivationKind recurrent_usual_activation(Cell cell, int index) {
    return usual_activations[cell].kinds[index];
}

Value *recurrent_gates(const RecurrentLayer *layer, const Value *all, int axis, int first,
                       int count) {
    return value_slice(all, axis, first * layer->size, count * layer->size, 1);
}

static int64_t step_count(const RecurrentLayer *layer) {
    return layer->gates->shape.extents[0];
}

static Value *clip(const Value *x, double bound) {
    return bound > 0 ? value_clamp(x, -bound, bound) : value_copy(x);
}

/* With the usual activations a step adds less than 1 to the cell. */
static bool may_clip_cell(const RecurrentLayer *layer) {
    float start;
    return layer->cell_clip > 0 && !(value_is_uniform(layer->first.cell, &start) && start == 0 &&
                                     (double)step_count(layer) <= layer->cell_clip);
}

static bool is_usual(const RecurrentLayer *layer) {
    for (int index = 0; index < usual_activations[layer->cell].count; index++)
        if (layer->activations[index].kind != usual_activations[layer->cell].kinds[index])
            return false;
    if (layer->cell == CELL_GRU &&
        !(layer->linear_before_reset && value_is_constant(layer->candidate_bias)))
        return false;
    return value_is_constant(layer->weights) && !layer->peepholes && !layer->lengths &&
           layer->gate_clip == 0 && !layer->forgets_by_input && !layer->norm_gains &&
           !layer->projection && !may_clip_cell(layer);
}

static Value *run_as_one_node(const RecurrentLayer *layer, RecurrentState *last) {
    Importer *importer = layer->gates->importer;
    Recurrence recurrence = {layer->cell, layer->reverse,
                             layer->cell == CELL_LSTM && layer->wants_cell};
    const Value *extra = layer->cell == CELL_LSTM ? layer->first.cell : layer->candidate_bias;
    importer_reserve(importer, &layer->weights->shape, true);
    Node *node = graph_recurrent(importer->graph, &recurrence, value_node(layer->gates),
                                 value_node(layer->weights), value_node(layer->first.hidden),
                                 extra ? value_node(extra) : NULL);
    Value *states = value_new(importer, node, layer->gates->type);
    last->hidden = value_pick(states, 0, layer->reverse ? 0 : step_count(layer) - 1);
    last->cell = value_pick(states, 0, states->shape.extents[0] - 1);
    return value_slice(states, 0, 0, step_count(layer), 1);
}

static Value *activate(const RecurrentLayer *layer, int which, const Value *x) {
    return value_activate(clip(x, layer->gate_clip), layer->activations[which]);
}

static Value *normalise(const RecurrentLayer *layer, Value *sum, int gate) {
    if (!layer->norm_gains)
        return sum;
    Value *normalised = value_standardise(sum, 1U << 1, 1e-8).normalised;
    Value *scaled =
        value_multiply(normalised, recurrent_gates(layer, layer->norm_gains, 0, gate, 1));
    return value_add(scaled, recurrent_gates(layer, layer->norm_offsets, 0, gate, 1));
}

static Value *lstm_gate(const RecurrentLayer *layer, const Value *sums, int gate,
                        const Value *cell) {
    Value *sum = recurrent_gates(layer, sums, 1, gate, 1);
    if (layer->peepholes)
        sum = value_add(sum,
                        value_multiply(cell, recurrent_gates(layer, layer->peepholes, 0, gate, 1)));
    return activate(layer, 0, normalise(layer, sum, gate));
}

static RecurrentState lstm_step(const RecurrentLayer *layer, const Value *gates,
                                RecurrentState state) {
    Value *sums = value_add(gates, value_linear(state.hidden, layer->weights, NULL));
    Value *input = lstm_gate(layer, sums, 0, state.cell);
    Value *forget =
        layer->forgets_by_input ? value_not(input) : lstm_gate(layer, sums, 2, state.cell);
    Value *candidate =
        activate(layer, 1, normalise(layer, recurrent_gates(layer, sums, 1, 3, 1), 3));
    Value *added = value_multiply(input, candidate);
    Value *cell = value_add(value_multiply(forget, state.cell), added);
    cell = value_round(clip(cell, layer->cell_clip), layer->cell_rounding);
    Value *output = lstm_gate(layer, sums, 1, cell);
    Value *hidden = value_multiply(output, value_activate(cell, layer->activations[2]));
    if (layer->projection)
        hidden = clip(value_linear(hidden, layer->projection, layer->projection_bias),
                      layer->projection_clip);
    return (RecurrentState){value_round(hidden, layer->hidden_rounding), cell};
}

static RecurrentState gru_step(const RecurrentLayer *layer, const Value *gates,
                               RecurrentState state) {
    Value *recurrent =
        value_linear(state.hidden, recurrent_gates(layer, layer->weights, 0, 0, 2), NULL);
    Value *switches =
        activate(layer, 0, value_add(recurrent_gates(layer, gates, 1, 0, 2), recurrent));
    Value *reset = recurrent_gates(layer, switches, 1, 1, 1);
    Value *weights = recurrent_gates(layer, layer->weights, 0, 2, 1);
    Value *memory =
        layer->linear_before_reset
            ? value_multiply(reset, value_linear(state.hidden, weights, layer->candidate_bias))
            : value_linear(value_multiply(reset, state.hidden), weights, NULL);
    Value *candidate =
        activate(layer, 1, value_add(recurrent_gates(layer, gates, 1, 2, 1), memory));
    Value *change = value_binary(MAP_SUB, state.hidden, candidate);
    return (RecurrentState){
        value_add(candidate, value_multiply(recurrent_gates(layer, switches, 1, 0, 1), change)),
        state.cell};
}

static RecurrentState rnn_step(const RecurrentLayer *layer, const Value *gates,
                               RecurrentState state) {
    Value *sums = value_add(gates, value_linear(state.hidden, layer->weights, NULL));
    return (RecurrentState){activate(layer, 0, sums), state.cell};
}

static Value *run_unrolled(const RecurrentLayer *layer, RecurrentState *last) {
    static RecurrentState (*const step_functions[])(const RecurrentLayer *, const Value *,
                                                    RecurrentState) = {
        [CELL_RNN] = rnn_step, [CELL_GRU] = gru_step, [CELL_LSTM] = lstm_step};
    Value **outputs = importer_scratch(layer->gates->importer, step_count(layer), sizeof(Value *));
    RecurrentState state = layer->first;
    for (int64_t done = 0; done < step_count(layer); done++) {
        int64_t step = layer->reverse ? step_count(layer) - 1 - done : done;
        RecurrentState next =
            step_functions[layer->cell](layer, value_pick(layer->gates, 0, step), state);
        Value *output = next.hidden;
        if (layer->lengths) {
            /* Past its end a sequence keeps its state, and puts out zeros. */
            Value *ended = value_with(MAP_LESS, layer->lengths, (double)step + 1);
            output = value_multiply(output, value_not(ended));
            next = (RecurrentState){value_select(ended, state.hidden, next.hidden),
                                    value_select(ended, state.cell, next.cell)};
        }
        outputs[step] = value_unsqueeze(output, 0);
        state = next;
    }
    *last = state;
    return value_concat(0, step_count(layer), outputs);
}

Value *recurrent_run(const RecurrentLayer *layer, RecurrentState *last) {
    bool as_one = step_count(layer) > 1 && !value_is_constant(layer->gates) && is_usual(layer);
    return as_one ? run_as_one_node(layer, last) : run_unrolled(layer, last);
}
