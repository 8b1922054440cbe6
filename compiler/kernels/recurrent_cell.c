/* The arithmetic of one step of one unit, with the gates in ONNX's order. A sigmoid is a tanh of
 * half the argument, so that one table serves every gate. */
#include "compiler/kernels/recurrent_layer.h"

#include <math.h>

static Fixed tanh_gate(const CellCode *code, Fixed x) {
    if (code->table == CELL_NO_TABLE)
        return fixed_tanh(code->draft, x);
    return curve_evaluate(code->draft, &code->layer->tanh, code->table, x);
}

static Fixed sigmoid_gate(const CellCode *code, Fixed x) {
    return fixed_affine(tanh_gate(code, fixed_affine(x, 0.5, 0)), 0.5, 0.5);
}

Fixed cell_advance(const CellCode *code, const Fixed *fed, const Fixed *recurred, Fixed *state) {
    Draft *draft = code->draft;
    Cell cell = code->layer->node->recurrence.cell;
    if (cell == CELL_RNN)
        return tanh_gate(code, fixed_add(draft, fed[0], recurred[0]));
    Fixed first = sigmoid_gate(code, fixed_add(draft, fed[0], recurred[0]));
    Fixed second = sigmoid_gate(code, fixed_add(draft, fed[1], recurred[1]));
    if (cell == CELL_GRU) { /* the first gate updates, and the second resets */
        Fixed bias = fixed_stored(draft_read(draft, code->bias), &code->layer->bias);
        Fixed biased = fixed_add(draft, recurred[2], bias);
        Fixed reset = fixed_multiply(draft, second, biased, INFINITY);
        Fixed candidate = tanh_gate(code, fixed_add(draft, fed[2], reset));
        Fixed kept =
            fixed_multiply(draft, first, fixed_subtract(draft, *state, candidate), INFINITY);
        return *state = fixed_add(draft, candidate, kept);
    }
    /* The first gate lets in, and the second lets out. */
    Fixed forget = sigmoid_gate(code, fixed_add(draft, fed[2], recurred[2]));
    Fixed candidate = tanh_gate(code, fixed_add(draft, fed[3], recurred[3]));
    Fixed admitted = fixed_multiply(draft, first, candidate, INFINITY);
    *state = fixed_add(draft, fixed_multiply(draft, forget, *state, INFINITY), admitted);
    return fixed_multiply(draft, second, tanh_gate(code, *state), INFINITY);
}
