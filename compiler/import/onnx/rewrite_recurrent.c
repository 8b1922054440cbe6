/* LSTM, GRU and RNN. The input's share of the gates is one product over all the steps. The loop
 * itself is an OP_RECURRENT for each direction where the layer is of the usual kind, and is
 * otherwise unrolled into primitives, step by step. */
#include "compiler/import/onnx/rewrite.h"

enum {
    INPUT_X,
    INPUT_W,
    INPUT_R,
    INPUT_BIAS,
    INPUT_LENGTHS,
    INPUT_HIDDEN,
    INPUT_CELL,
    INPUT_PEEPHOLES
};
enum { OUTPUT_SEQUENCE, OUTPUT_HIDDEN, OUTPUT_CELL, OUTPUT_COUNT };
enum { FORWARD, REVERSE, BIDIRECTIONAL };
enum { MAX_ACTIVATIONS = 3 };

static const struct {
    int count;
    ActivationKind kinds[MAX_ACTIVATIONS];
} usual_activations[] = {
    [CELL_RNN] = {1, {ACTIVATION_TANH}},
    [CELL_GRU] = {2, {ACTIVATION_SIGMOID, ACTIVATION_TANH}},
    [CELL_LSTM] = {3, {ACTIVATION_SIGMOID, ACTIVATION_TANH, ACTIVATION_TANH}},
};

typedef struct {
    Value *hidden, *cell; /* [B, H] */
} State;

/* One direction of a layer. */
typedef struct {
    const Call *call;
    Cell cell;
    int directions, index;
    bool reverse, batch_first, linear_before_reset;
    int64_t steps, batch, size;
    Activation activations[MAX_ACTIVATIONS];
    Value *gates;          /* the input's share, [T, B, gates * H] */
    Value *weights;        /* [gates * H, H] */
    Value *candidate_bias; /* [H], which a GRU that is linear before reset keeps apart */
    Value *peepholes;      /* [3 * H], or NULL */
    Value *lengths;        /* [B, 1], or NULL where every sequence is whole */
    State first;
} Direction;

static void take_parameter(const Attribute *list, guint *taken, float *parameter) {
    if (list && list->reals && *taken < list->reals->len)
        *parameter = g_array_index(list->reals, float, (*taken)++);
}

/* The lists of alphas and betas have entries only for the activations that take one. */
static void read_activations(Direction *direction) {
    const Call *call = direction->call;
    int count = usual_activations[direction->cell].count;
    const Attribute *attribute = call_attribute(call, "activations");
    const GPtrArray *names = attribute ? attribute->texts : NULL;
    if (names && (int)names->len < count * direction->directions)
        CALL_INVALID(call, "it needs %d activations for each direction", count);
    guint alphas = 0;
    guint betas = 0;
    for (int index = 0; index < count * (direction->index + 1); index++) {
        Activation *activation = &direction->activations[index % count];
        *activation = rewrite_default_activation(
            names ? rewrite_activation_named(call, names->pdata[index])
                  : usual_activations[direction->cell].kinds[index % count]);
        if (activation->kind >= ACTIVATION_LEAKY_RELU)
            take_parameter(call_attribute(call, "activation_alpha"), &alphas, &activation->alpha);
        if (activation->kind >= ACTIVATION_AFFINE)
            take_parameter(call_attribute(call, "activation_beta"), &betas, &activation->beta);
    }
}

/* This direction's part of an input, which must have `shape`. Zeros where it is left out. */
static Value *own_part(const Direction *direction, int input, const GpnpuShape *shape) {
    const Call *call = direction->call;
    Value *whole = call_optional(call, input);
    if (!whole)
        return value_fill(call->importer, shape, ELEMENT_FLOAT, 0);
    if (direction->batch_first && (input == INPUT_HIDDEN || input == INPUT_CELL))
        whole = value_move_axis(call_input_of_rank(call, input, 3, 3), 0, 1);
    GpnpuShape expected = *SHAPE(direction->directions);
    importer_append_axes(call->importer, &expected, shape, 0, shape->rank);
    if (!gpnpu_shape_equal(&whole->shape, &expected))
        CALL_INVALID(call, "input %d is of %s, where %s is needed", input + 1,
                     importer_shape_text(call->importer, &whole->shape),
                     importer_shape_text(call->importer, &expected));
    return value_pick(whole, 0, direction->index);
}

/* `count` gates, from the one at `first` on. */
static Value *gates_of(const Direction *direction, const Value *all, int axis, int first,
                       int count) {
    return value_slice(all, axis, first * direction->size, count * direction->size, 1);
}

static void read_weights(Direction *direction, const Value *x) {
    int count = cell_gates(direction->cell);
    int64_t rows = count * direction->size;
    Value *biases = own_part(direction, INPUT_BIAS, SHAPE(2 * rows));
    Value *recurrent_bias = gates_of(direction, biases, 0, count, count);
    if (direction->linear_before_reset) {
        direction->candidate_bias = gates_of(direction, recurrent_bias, 0, 2, 1);
        recurrent_bias = value_pad(gates_of(direction, recurrent_bias, 0, 0, 2), (int64_t[]){0},
                                   &direction->size, 0);
    }
    Value *bias = value_add(gates_of(direction, biases, 0, 0, count), recurrent_bias);
    direction->gates =
        value_linear(x, own_part(direction, INPUT_W, SHAPE(rows, x->shape.extents[2])), bias);
    direction->weights = own_part(direction, INPUT_R, SHAPE(rows, direction->size));
    Value *peepholes = own_part(direction, INPUT_PEEPHOLES, SHAPE(3 * direction->size));
    float number;
    if (!value_is_uniform(peepholes, &number) || number != 0)
        direction->peepholes = peepholes;
}

static void read_start(Direction *direction) {
    direction->first.hidden =
        own_part(direction, INPUT_HIDDEN, SHAPE(direction->batch, direction->size));
    direction->first.cell =
        own_part(direction, INPUT_CELL, SHAPE(direction->batch, direction->size));
    const Value *lengths = call_optional(direction->call, INPUT_LENGTHS);
    float length;
    if (lengths && !(value_is_uniform(lengths, &length) && length == (float)direction->steps))
        direction->lengths = value_reshape(lengths, SHAPE(direction->batch, 1));
}

static bool is_usual(const Direction *direction) {
    for (int index = 0; index < usual_activations[direction->cell].count; index++)
        if (direction->activations[index].kind != usual_activations[direction->cell].kinds[index])
            return false;
    if (direction->cell == CELL_GRU &&
        !(direction->linear_before_reset && value_is_constant(direction->candidate_bias)))
        return false;
    return value_is_constant(direction->weights) && !direction->peepholes && !direction->lengths &&
           !call_attribute(direction->call, "clip") &&
           !call_integer(direction->call, "input_forget", 0);
}

static Value *run_as_one_node(const Direction *direction, State *last) {
    Importer *importer = direction->call->importer;
    Recurrence recurrence = {direction->cell, direction->reverse,
                             direction->cell == CELL_LSTM &&
                                 call_wants(direction->call, OUTPUT_CELL)};
    const Value *extra =
        direction->cell == CELL_LSTM ? direction->first.cell : direction->candidate_bias;
    importer_reserve(importer, &direction->weights->shape, true);
    Node *node = graph_recurrent(
        importer->graph, &recurrence, value_node(direction->gates), value_node(direction->weights),
        value_node(direction->first.hidden), extra ? value_node(extra) : NULL);
    Value *states = value_new(importer, node, direction->gates->type);
    last->hidden = value_pick(states, 0, direction->reverse ? 0 : direction->steps - 1);
    last->cell = value_pick(states, 0, states->shape.extents[0] - 1);
    return value_slice(states, 0, 0, direction->steps, 1);
}

static Value *activate(const Direction *direction, int which, const Value *x) {
    const Attribute *clip = call_attribute(direction->call, "clip");
    return rewrite_activate(clip ? rewrite_clamp(x, -clip->real, clip->real) : x,
                            direction->activations[which]);
}

/* The gates come as input, output, forget and candidate; the peepholes as the first three. */
static Value *lstm_gate(const Direction *direction, const Value *sums, int gate,
                        const Value *cell) {
    Value *sum = gates_of(direction, sums, 1, gate, 1);
    if (direction->peepholes)
        sum = value_add(
            sum, value_multiply(cell, gates_of(direction, direction->peepholes, 0, gate, 1)));
    return activate(direction, 0, sum);
}

static State lstm_step(const Direction *direction, const Value *gates, State state) {
    Value *sums = value_add(gates, value_linear(state.hidden, direction->weights, NULL));
    Value *input = lstm_gate(direction, sums, 0, state.cell);
    Value *forget = call_integer(direction->call, "input_forget", 0)
                        ? value_not(input)
                        : lstm_gate(direction, sums, 2, state.cell);
    Value *candidate = activate(direction, 1, gates_of(direction, sums, 1, 3, 1));
    Value *added = value_multiply(input, candidate);
    Value *cell = value_add(value_multiply(forget, state.cell), added);
    Value *output = lstm_gate(direction, sums, 1, cell);
    return (State){value_multiply(output, rewrite_activate(cell, direction->activations[2])), cell};
}

/* The gates come as update, reset and candidate. */
static State gru_step(const Direction *direction, const Value *gates, State state) {
    Value *recurrent =
        value_linear(state.hidden, gates_of(direction, direction->weights, 0, 0, 2), NULL);
    Value *switches =
        activate(direction, 0, value_add(gates_of(direction, gates, 1, 0, 2), recurrent));
    Value *reset = gates_of(direction, switches, 1, 1, 1);
    Value *weights = gates_of(direction, direction->weights, 0, 2, 1);
    Value *memory =
        direction->linear_before_reset
            ? value_multiply(reset, value_linear(state.hidden, weights, direction->candidate_bias))
            : value_linear(value_multiply(reset, state.hidden), weights, NULL);
    Value *candidate =
        activate(direction, 1, value_add(gates_of(direction, gates, 1, 2, 1), memory));
    Value *change = value_binary(MAP_SUB, state.hidden, candidate);
    return (State){
        value_add(candidate, value_multiply(gates_of(direction, switches, 1, 0, 1), change)),
        state.cell};
}

static State rnn_step(const Direction *direction, const Value *gates, State state) {
    Value *sums = value_add(gates, value_linear(state.hidden, direction->weights, NULL));
    return (State){activate(direction, 0, sums), state.cell};
}

static Value *run_unrolled(const Direction *direction, State *last) {
    static State (*const step_functions[])(const Direction *, const Value *, State) = {
        [CELL_RNN] = rnn_step, [CELL_GRU] = gru_step, [CELL_LSTM] = lstm_step};
    Value **outputs =
        importer_scratch(direction->call->importer, direction->steps, sizeof(Value *));
    State state = direction->first;
    for (int64_t done = 0; done < direction->steps; done++) {
        int64_t step = direction->reverse ? direction->steps - 1 - done : done;
        State next = step_functions[direction->cell](direction,
                                                     value_pick(direction->gates, 0, step), state);
        Value *output = next.hidden;
        if (direction->lengths) {
            /* Past its end a sequence keeps its state, and puts out zeros. */
            Value *ended = value_with(MAP_LESS, direction->lengths, (double)step + 1);
            output = value_multiply(output, value_not(ended));
            next = (State){value_select(ended, state.hidden, next.hidden),
                           value_select(ended, state.cell, next.cell)};
        }
        outputs[step] = value_unsqueeze(output, 0);
        state = next;
    }
    *last = state;
    return value_concat(0, direction->steps, outputs);
}

static Value *rewrite_recurrent(Call *call) {
    int course = call_choice(call, "direction", CHOICES("forward", "reverse", "bidirectional"));
    bool batch_first = call_integer(call, "layout", 0);
    Value *x = value_move_axis(call_input_of_rank(call, INPUT_X, 3, 3), batch_first, 0);
    call_input(call, INPUT_W); /* gives up where it is missing; own_part would make zeros of it */
    Direction layer = {.call = call,
                       .cell = (Cell)call->row->variant,
                       .directions = course == BIDIRECTIONAL ? 2 : 1,
                       .batch_first = batch_first,
                       .linear_before_reset = call_integer(call, "linear_before_reset", 0),
                       .steps = x->shape.extents[0],
                       .batch = x->shape.extents[1],
                       .size = call_input_of_rank(call, INPUT_R, 3, 3)->shape.extents[2]};
    if (value_elements(x) == 0 || layer.size == 0)
        CALL_UNSUPPORTED(call, "its input or its state has no elements");
    Value *parts[OUTPUT_COUNT][2];
    for (; layer.index < layer.directions; layer.index++) {
        Direction direction = layer;
        direction.reverse = course == REVERSE || layer.index == 1;
        read_activations(&direction);
        read_weights(&direction, x);
        read_start(&direction);
        State last;
        bool as_one = layer.steps > 1 && !value_is_constant(x) && is_usual(&direction);
        Value *sequence =
            as_one ? run_as_one_node(&direction, &last) : run_unrolled(&direction, &last);
        parts[OUTPUT_SEQUENCE][layer.index] = value_unsqueeze(sequence, 2);
        parts[OUTPUT_HIDDEN][layer.index] = value_unsqueeze(last.hidden, batch_first);
        parts[OUTPUT_CELL][layer.index] = value_unsqueeze(last.cell, batch_first);
    }
    call_set_output(call, OUTPUT_HIDDEN,
                    value_concat(batch_first, layer.directions, parts[OUTPUT_HIDDEN]));
    if (layer.cell == CELL_LSTM)
        call_set_output(call, OUTPUT_CELL,
                        value_concat(batch_first, layer.directions, parts[OUTPUT_CELL]));
    /* Joined as [T, B, directions, H], which is how the next layer nearly always wants it. */
    Value *sequence = value_concat(2, layer.directions, parts[OUTPUT_SEQUENCE]);
    return value_move_axis(sequence, 1, batch_first ? 0 : 2);
}

#define RECURRENT_ATTRIBUTES                                                                       \
    "activation_alpha activation_beta activations clip direction hidden_size layout"
#define UNROLLED                                                                                   \
    "Unrolled with clip, other activations, sequence lengths or weights that are not known"

const Operator onnx_recurrent_operators[] = {
    {"GRU", rewrite_recurrent, CELL_GRU, RECURRENT_ATTRIBUTES " linear_before_reset",
     UNROLLED ", or without linear_before_reset."},
    {"LSTM", rewrite_recurrent, CELL_LSTM, RECURRENT_ATTRIBUTES " input_forget",
     UNROLLED ", or with peepholes or input_forget."},
    {"RNN", rewrite_recurrent, CELL_RNN, RECURRENT_ATTRIBUTES, UNROLLED "."},
    {0},
};
