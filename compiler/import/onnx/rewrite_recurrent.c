/* LSTM, GRU and RNN. The input's share of the gates is one product over all the steps. */
#include "compiler/import/onnx/rewrite.h"
#include "compiler/import/recurrent.h"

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

/* One direction of a node. */
typedef struct {
    const Call *call;
    int directions, index;
    bool batch_first;
    int64_t steps, batch;
    RecurrentLayer layer;
} Direction;

static void take_parameter(const Attribute *list, guint *taken, float *parameter) {
    if (list && list->reals && *taken < list->reals->len)
        *parameter = g_array_index(list->reals, float, (*taken)++);
}

/* The lists of alphas and betas have entries only for the activations that take one. */
static void read_activations(Direction *direction) {
    const Call *call = direction->call;
    int count = recurrent_activation_count(direction->layer.cell);
    const Attribute *attribute = call_attribute(call, "activations");
    const GPtrArray *names = attribute ? attribute->texts : NULL;
    if (names && (int)names->len < count * direction->directions)
        CALL_INVALID(call, "it needs %d activations for each direction", count);
    guint alphas = 0;
    guint betas = 0;
    for (int index = 0; index < count * (direction->index + 1); index++) {
        Activation *activation = &direction->layer.activations[index % count];
        *activation = activation_default(
            names ? rewrite_activation_named(call, names->pdata[index])
                  : recurrent_usual_activation(direction->layer.cell, index % count));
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

static void read_weights(Direction *direction, const Value *x) {
    int count = cell_gates(direction->layer.cell);
    int64_t rows = count * direction->layer.size;
    Value *biases = own_part(direction, INPUT_BIAS, SHAPE(2 * rows));
    Value *recurrent_bias = recurrent_gates(&direction->layer, biases, 0, count, count);
    if (direction->layer.linear_before_reset) {
        direction->layer.candidate_bias =
            recurrent_gates(&direction->layer, recurrent_bias, 0, 2, 1);
        recurrent_bias = value_pad(recurrent_gates(&direction->layer, recurrent_bias, 0, 0, 2),
                                   (int64_t[]){0}, &direction->layer.size, 0);
    }
    Value *bias =
        value_add(recurrent_gates(&direction->layer, biases, 0, 0, count), recurrent_bias);
    direction->layer.gates =
        value_linear(x, own_part(direction, INPUT_W, SHAPE(rows, x->shape.extents[2])), bias);
    direction->layer.weights = own_part(direction, INPUT_R, SHAPE(rows, direction->layer.size));
    Value *peepholes = own_part(direction, INPUT_PEEPHOLES, SHAPE(3 * direction->layer.size));
    float number;
    if (!value_is_uniform(peepholes, &number) || number != 0)
        direction->layer.peepholes = peepholes;
}

static void read_start(Direction *direction) {
    direction->layer.first.hidden =
        own_part(direction, INPUT_HIDDEN, SHAPE(direction->batch, direction->layer.size));
    direction->layer.first.cell =
        own_part(direction, INPUT_CELL, SHAPE(direction->batch, direction->layer.size));
    const Value *lengths = call_optional(direction->call, INPUT_LENGTHS);
    float length;
    if (lengths && !(value_is_uniform(lengths, &length) && length == (float)direction->steps))
        direction->layer.lengths = value_reshape(lengths, SHAPE(direction->batch, 1));
}

Value *rewrite_recurrent(Call *call) {
    int course = call_choice(call, "direction", CHOICES("forward", "reverse", "bidirectional"));
    bool batch_first = call_integer(call, "layout", 0);
    Value *x = value_move_axis(call_input_of_rank(call, INPUT_X, 3, 3), batch_first, 0);
    call_input(call, INPUT_W); /* gives up where it is missing; own_part would make zeros of it */
    RecurrentLayer layer = {.cell = (Cell)call->row->variant,
                            .linear_before_reset = call_integer(call, "linear_before_reset", 0),
                            .forgets_by_input = call_integer(call, "input_forget", 0),
                            .gate_clip = call_real(call, "clip", 0),
                            .wants_cell = call_wants(call, OUTPUT_CELL),
                            .size = call_input_of_rank(call, INPUT_R, 3, 3)->shape.extents[2]};
    int directions = course == BIDIRECTIONAL ? 2 : 1;
    if (value_elements(x) == 0 || layer.size == 0)
        CALL_UNSUPPORTED(call, "its input or its state has no elements");
    Value *parts[OUTPUT_COUNT][2];
    for (int index = 0; index < directions; index++) {
        layer.reverse = course == REVERSE || index == 1;
        Direction direction = {
            call, directions, index, batch_first, x->shape.extents[0], x->shape.extents[1], layer};
        read_activations(&direction);
        read_weights(&direction, x);
        read_start(&direction);
        RecurrentState last;
        Value *sequence = recurrent_run(&direction.layer, &last);
        parts[OUTPUT_SEQUENCE][index] = value_unsqueeze(sequence, 2);
        parts[OUTPUT_HIDDEN][index] = value_unsqueeze(last.hidden, batch_first);
        parts[OUTPUT_CELL][index] = value_unsqueeze(last.cell, batch_first);
    }
    call_set_output(call, OUTPUT_HIDDEN,
                    value_concat(batch_first, directions, parts[OUTPUT_HIDDEN]));
    if (layer.cell == CELL_LSTM)
        call_set_output(call, OUTPUT_CELL,
                        value_concat(batch_first, directions, parts[OUTPUT_CELL]));
    /* Joined as [T, B, directions, H], which is how the next layer nearly always wants it. */
    Value *sequence = value_concat(2, directions, parts[OUTPUT_SEQUENCE]);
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
