/* LSTM, RNN and SVDF. The outputs behind the first are the new values of their states. */
#include "compiler/import/recurrent.h"
#include "compiler/import/tflite/rewrite.h"

#include <math.h>

/* An LSTM's inputs. All but the peepholes come in fours, for the gates below. */
enum {
    LSTM_WEIGHTS = 1,
    LSTM_RECURRENT_WEIGHTS = 5,
    LSTM_PEEPHOLES = 9,
    LSTM_BIASES = 12,
    LSTM_PROJECTION = 16,
    LSTM_PROJECTION_BIAS,
    LSTM_HIDDEN,
    LSTM_CELL,
    LSTM_NORM_GAINS,
};
enum { GATE_INPUT, GATE_FORGET, GATE_CANDIDATE, GATE_OUTPUT, GATE_COUNT };

/* The input as [T, B, features]. An operator that makes one step has no axis for time. */
static Value *sequence_input(const Call *call) {
    Value *x = call_attribute(call, "time_major")
                   ? value_move_axis(call_input_of_rank(call, 0, 3, 3),
                                     !call_integer(call, "time_major", 0), 0)
                   : value_unsqueeze(call_input_of_rank(call, 0, 2, 2), 0);
    if (value_elements(x) == 0)
        CALL_UNSUPPORTED(call, "its input has no elements");
    return x;
}

static Value *sequence_output(const Call *call, const Value *y) {
    return call_attribute(call, "time_major")
               ? value_move_axis(y, 0, !call_integer(call, "time_major", 0))
               : value_pick(y, 0, 0);
}

/* A state is declared for one size of batch, but its zeros suit any. */
static Value *state_input(const Call *call, int index, const GpnpuShape *shape) {
    Value *state = call_input(call, index);
    float number;
    return value_is_uniform(state, &number)
               ? value_fill(call->importer, shape, ELEMENT_FLOAT, number)
               : value_reshape(state, shape);
}

static Rounding rounding_of(const Call *call, int index) {
    const Declaration *declared = call->declared_inputs[index];
    return (Rounding){tflite_scaling(call, declared, call_input(call, index)), declared->type};
}

static int64_t row_count(const Call *call, int index) {
    return call_bounded(call, "the number of rows",
                        call_input_of_rank(call, index, 2, 2)->shape.extents[0], 1);
}

static Value *gate_part(const Call *call, int first, int gate) {
    bool normalises = call_optional(call, LSTM_NORM_GAINS + GATE_FORGET);
    Value *part = call_input(call, first + gate - (first == LSTM_PEEPHOLES && gate == GATE_OUTPUT));
    return first == LSTM_BIASES
               ? tflite_bias(call, first + gate, normalises ? NO_INPUT : 0, LSTM_WEIGHTS + gate)
               : part;
}

/* Joins the inputs from `first` on, each of `shape`, in the order of recurrent.h. A layer that has
 * no input gate takes 1 less its forget gate, which is the sigmoid of the opposite sum. */
static Value *join_gates(const Call *call, int first, const GpnpuShape *shape) {
    static const int order[] = {GATE_INPUT, GATE_OUTPUT, GATE_FORGET, GATE_CANDIDATE};
    int count = first == LSTM_PEEPHOLES ? GATE_COUNT - 1 : GATE_COUNT;
    Value *parts[GATE_COUNT];
    for (int place = 0; place < count; place++) {
        bool is_coupled = order[place] == GATE_INPUT && !call_optional(call, LSTM_WEIGHTS);
        Value *part =
            value_reshape(gate_part(call, first, is_coupled ? GATE_FORGET : order[place]), shape);
        parts[place] = is_coupled && first != LSTM_NORM_GAINS ? value_unary(MAP_NEG, part) : part;
    }
    return value_concat(0, count, parts);
}

static void read_lstm_weights(const Call *call, const Value *x, RecurrentLayer *layer) {
    int64_t width = layer->size;
    if (call_optional(call, LSTM_PROJECTION)) {
        width = row_count(call, LSTM_PROJECTION);
        layer->projection = call_input(call, LSTM_PROJECTION);
        layer->projection_bias = tflite_bias(call, LSTM_PROJECTION_BIAS, NO_INPUT, NO_INPUT);
    }
    Value *bias = join_gates(call, LSTM_BIASES, SHAPE(layer->size));
    if (call_optional(call, LSTM_NORM_GAINS + GATE_FORGET)) {
        layer->norm_gains = join_gates(call, LSTM_NORM_GAINS, SHAPE(layer->size));
        layer->norm_offsets = g_steal_pointer(&bias);
    }
    if (call_optional(call, LSTM_PEEPHOLES + GATE_FORGET))
        layer->peepholes = join_gates(call, LSTM_PEEPHOLES, SHAPE(layer->size));
    layer->gates = value_linear(
        x, join_gates(call, LSTM_WEIGHTS, SHAPE(layer->size, x->shape.extents[2])), bias);
    layer->weights = join_gates(call, LSTM_RECURRENT_WEIGHTS, SHAPE(layer->size, width));
    layer->first.hidden = state_input(call, LSTM_HIDDEN, SHAPE(x->shape.extents[1], width));
    layer->first.cell = state_input(call, LSTM_CELL, SHAPE(x->shape.extents[1], layer->size));
}

static Value *rewrite_lstm(Call *call) {
    if (call_integer(call, "basic", 0) || call_integer(call, "diagonal", 0))
        CALL_UNSUPPORTED(call, "the basic kernel and diagonal weights are not supported");
    Activation activation = tflite_activation(call, call_integer(call, "activation", 0));
    RecurrentLayer layer = {
        .cell = CELL_LSTM,
        .size = row_count(call, LSTM_WEIGHTS + GATE_FORGET),
        .activations = {activation_default(ACTIVATION_SIGMOID), activation, activation},
        .wants_cell = call_wants(call, 2),
        .cell_clip = call_real(call, "cell_clip", 0),
        .projection_clip = call_real(call, "projection_clip", 0)};
    read_lstm_weights(call, sequence_input(call), &layer);
    layer.hidden_rounding = rounding_of(call, LSTM_HIDDEN);
    layer.cell_rounding = rounding_of(call, LSTM_CELL);
    /* A quantised cell also stops at the ends of its format. */
    float step;
    if (layer.cell_rounding.scaling.scale &&
        value_is_uniform(layer.cell_rounding.scaling.scale, &step))
        layer.cell_clip = fminf(layer.cell_clip > 0 ? layer.cell_clip : INFINITY, step * INT16_MAX);
    RecurrentState last;
    Value *y = recurrent_run(&layer, &last);
    call_set_output(call, 1, last.hidden);
    call_set_output(call, 2, last.cell);
    return sequence_output(call, y);
}

static Value *rewrite_rnn(Call *call) {
    Value *x = sequence_input(call);
    RecurrentLayer layer = {
        .cell = CELL_RNN,
        .size = row_count(call, 1),
        .activations = {tflite_activation(call, call_integer(call, "activation", 0))}};
    layer.gates = value_linear(x, call_input(call, 1), call_optional(call, 3));
    layer.weights = value_reshape(call_input(call, 2), SHAPE(layer.size, layer.size));
    layer.first.hidden = state_input(call, 4, SHAPE(x->shape.extents[1], layer.size));
    RecurrentState last;
    Value *y = recurrent_run(&layer, &last);
    call_set_output(call, 1, last.hidden);
    return sequence_output(call, y);
}

/* Each filter remembers its last few responses to the input, and weighs them by their age. A unit
 * adds up `rank` filters. */
static Value *rewrite_svdf(Call *call) {
    Value *x = value_pick(sequence_input(call), 0, 0);
    int64_t batch = x->shape.extents[0];
    int64_t filters = row_count(call, 1);
    int64_t rank = call_bounded(call, "the rank", call_integer(call, "rank", 0), 1);
    Value *by_age = call_input_of_rank(call, 2, 2, 2);
    int64_t depth = call_bounded(call, "the memory's size", by_age->shape.extents[1], 1);
    Value *earlier =
        value_slice(state_input(call, 4, SHAPE(batch, filters, depth)), 2, 1, depth - 1, 1);
    Value *latest = value_round(value_linear(x, call_input(call, 1), NULL), rounding_of(call, 4));
    Value *memory = value_concat(2, 2, (Value *[]){earlier, value_unsqueeze(latest, 2)});
    call_set_output(call, 1, value_reshape(memory, SHAPE(batch, filters * depth)));
    Value *shares =
        value_reshape(value_multiply(memory, by_age), SHAPE(batch, filters / rank, rank * depth));
    Value *y = value_pick(value_reduce(REDUCE_SUM, shares, 1U << 2), 2, 0);
    Value *bias = tflite_bias(call, 3, 4, 2);
    y = bias ? value_add(y, bias) : y;
    /* TFLite's integer kernel leaves the activation to the range of its output. */
    return call->declared_outputs[0]->quantisation.scales
               ? y
               : value_activate(y, tflite_activation(call, call_integer(call, "activation", 0)));
}

#define LSTM_OPTIONS "activation:b cell_clip:f projection_clip:f "

const Operator tflite_recurrent_operators[] = {
    {"LSTM", rewrite_lstm, 0, LSTM_OPTIONS "basic:b", ""},
    {"RNN", rewrite_rnn, 0, "activation:b", ""},
    {"SVDF", rewrite_svdf, 0, "rank activation:b", ""},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM", rewrite_lstm, 0, LSTM_OPTIONS "time_major:b - diagonal:b", ""},
    {"UNIDIRECTIONAL_SEQUENCE_RNN", rewrite_rnn, 0, "time_major:b activation:b", ""},
    {0},
};
