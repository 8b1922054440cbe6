/* The arithmetic of one step of one unit, with the gates in ONNX's order. A sigmoid is a tanh of
 * half the argument, so that one table serves every gate. */
#include "compiler/arithmetic/recurrent_layer.h"

#include <math.h>

static Fixed tanh_gate(Alu *alu, const RecurrentLayer *layer, Fixed x) {
    if (!layer->uses_curve)
        return fixed_tanh(alu, x);
    x = fixed_at_scale(alu, x, layer->tanh_step);
    x.low = INT32_MIN;
    x.high = INT32_MAX;
    return curve_evaluate(alu, &layer->tanh, x);
}

static Fixed sigmoid_gate(Alu *alu, const RecurrentLayer *layer, Fixed x) {
    return fixed_affine(tanh_gate(alu, layer, fixed_affine(x, 0.5, 0)), 0.5, 0.5);
}

/* The first gate updates, and the second resets. */
static CellState gru_advance(Alu *alu, const RecurrentLayer *layer, const Fixed *fed,
                             const Fixed *recurred, const CellInputs *inputs) {
    Fixed update = sigmoid_gate(alu, layer, fixed_add(alu, fed[0], recurred[0]));
    Fixed reset = sigmoid_gate(alu, layer, fixed_add(alu, fed[1], recurred[1]));
    Fixed biased = fixed_add(alu, recurred[2], fixed_stored(inputs->bias, &layer->bias));
    Fixed passed = fixed_multiply(alu, reset, biased, INFINITY);
    Fixed candidate = tanh_gate(alu, layer, fixed_add(alu, fed[2], passed));
    Fixed change = fixed_subtract(alu, fixed_stored(inputs->state, &layer->state), candidate);
    Fixed hidden = fixed_add(alu, candidate, fixed_multiply(alu, update, change, INFINITY));
    return (CellState){hidden, hidden};
}

/* The first gate lets in, and the second lets out. */
static CellState lstm_advance(Alu *alu, const RecurrentLayer *layer, const Fixed *fed,
                              const Fixed *recurred, Fixed cell) {
    Fixed input = sigmoid_gate(alu, layer, fixed_add(alu, fed[0], recurred[0]));
    Fixed output = sigmoid_gate(alu, layer, fixed_add(alu, fed[1], recurred[1]));
    Fixed forget = sigmoid_gate(alu, layer, fixed_add(alu, fed[2], recurred[2]));
    Fixed candidate = tanh_gate(alu, layer, fixed_add(alu, fed[3], recurred[3]));
    Fixed admitted = fixed_multiply(alu, input, candidate, INFINITY);
    cell = fixed_add(alu, fixed_multiply(alu, forget, cell, INFINITY), admitted);
    return (CellState){fixed_multiply(alu, output, tanh_gate(alu, layer, cell), INFINITY), cell};
}

CellState cell_advance(Alu *alu, const RecurrentLayer *layer, const CellInputs *inputs) {
    const GpnpuFormat *fed_format = &layer->node->inputs[0]->format;
    double gate_magnitude = format_magnitude(&layer->sum) * format_magnitude(&layer->row_scale) +
                            format_magnitude(fed_format) + 1;
    Fixed fed[CELL_MAX_GATES] = {0}, recurred[CELL_MAX_GATES] = {0};
    alu->subject = (Subject){0}; /* every word here is scaled for its bounds */
    for (int gate = 0; gate < layer->gates; gate++) {
        fed[gate] = fixed_stored(inputs->fed[gate], fed_format);
        recurred[gate] = fixed_multiply_within(
            alu, fixed_stored(inputs->sums[gate], &layer->sum),
            fixed_stored(inputs->row_scales[gate], &layer->row_scale), gate_magnitude);
    }
    Fixed state = fixed_stored(inputs->state, &layer->state);
    switch (layer->node->recurrence.cell) {
    case CELL_GRU: return gru_advance(alu, layer, fed, recurred, inputs);
    case CELL_LSTM: return lstm_advance(alu, layer, fed, recurred, state);
    default: return (CellState){tanh_gate(alu, layer, fixed_add(alu, fed[0], recurred[0])), state};
    }
}

/* After the first, a hidden state saturates only where the output does too. */
Value cell_hidden_word(Alu *alu, const RecurrentLayer *layer, Fixed hidden, bool first) {
    alu->subject = (Subject){layer->node->inputs[2], first, first};
    return fixed_in_format(alu, hidden, &layer->hidden).value;
}

Value cell_state_word(Alu *alu, const RecurrentLayer *layer, Fixed state, bool first) {
    const Node *node = layer->node;
    bool is_cell = node->recurrence.cell == CELL_LSTM;
    alu->subject = (Subject){first && is_cell ? node->inputs[3] : node, is_cell, is_cell};
    return fixed_in_format(alu, state, &layer->state).value;
}

Value cell_output_word(Alu *alu, const RecurrentLayer *layer, Fixed value) {
    alu->subject = layer->subject;
    return fixed_in_format(alu, value, &layer->node->format).value;
}
