/* Back-propagation through time. The forward run kept only the hidden states, so the gates, and an
 * LSTM's cell states, are worked out again from those. */
#include "compiler/graph/functions.h"
#include "compiler/graph/matrix.h"
#include "compiler/quantise/calibrate/gradient.h"

#include <blis.h>
#include <math.h>
#include <string.h>

/* One unit at one step. A gate's share is the input's, and its echo the hidden state's. */
typedef struct {
    float share[4], echo[4];
    float previous; /* the state that it carries: the cell of an LSTM, or else the hidden one */
} Unit;

/* The gradients by all of a Unit. */
typedef Unit UnitGradient;

typedef struct {
    const Node *node;
    int64_t steps, batch, units, width; /* `width` is that of all gates */
    const float *shares, *weights, *first_hidden, *extra, *hidden;
    float *echoes, *cells; /* by step in the order that they run; `cells` starts with the first */
} Sequence;

static float gate(const Unit *unit, int which) {
    return map_sigmoid(unit->share[which] + unit->echo[which]);
}

/* An LSTM's gates are input, output, forget and candidate. */
static float lstm_cell(const Unit *unit) {
    return gate(unit, 2) * unit->previous + gate(unit, 0) * tanhf(unit->share[3] + unit->echo[3]);
}

static UnitGradient lstm_gradient(const Unit *unit, float by_hidden, float by_cell) {
    float input = gate(unit, 0);
    float output = gate(unit, 1);
    float forget = gate(unit, 2);
    float candidate = tanhf(unit->share[3] + unit->echo[3]);
    float squashed = tanhf(forget * unit->previous + input * candidate);
    by_cell += by_hidden * output * (1 - squashed * squashed);
    UnitGradient by = {.share = {by_cell * candidate * input * (1 - input),
                                 by_hidden * squashed * output * (1 - output),
                                 by_cell * unit->previous * forget * (1 - forget),
                                 by_cell * input * (1 - candidate * candidate)},
                       .previous = by_cell * forget};
    memcpy(by.echo, by.share, sizeof by.echo);
    return by;
}

/* A GRU's are update, reset and candidate. */
static UnitGradient gru_gradient(const Unit *unit, float by_hidden) {
    float update = gate(unit, 0);
    float reset = gate(unit, 1);
    float candidate = tanhf(unit->share[2] + reset * unit->echo[2]);
    float by_candidate = by_hidden * (1 - update) * (1 - candidate * candidate);
    float by_update = by_hidden * (unit->previous - candidate) * update * (1 - update);
    float by_reset = by_candidate * unit->echo[2] * reset * (1 - reset);
    return (UnitGradient){.share = {by_update, by_reset, by_candidate},
                          .echo = {by_update, by_reset, by_candidate * reset},
                          .previous = by_hidden * update};
}

static UnitGradient unit_gradient(Cell cell, const Unit *unit, float by_hidden, float by_carried) {
    if (cell == CELL_LSTM)
        return lstm_gradient(unit, by_hidden, by_carried);
    if (cell == CELL_GRU)
        return gru_gradient(unit, by_hidden);
    float hidden = tanhf(unit->share[0] + unit->echo[0]);
    float by_gate = by_hidden * (1 - hidden * hidden);
    return (UnitGradient){.share = {by_gate}, .echo = {by_gate}};
}

static int64_t time_of(const Sequence *sequence, int64_t step) {
    return sequence->node->recurrence.reverse ? sequence->steps - 1 - step : step;
}

static const float *hidden_before(const Sequence *sequence, int64_t step) {
    if (step == 0)
        return sequence->first_hidden;
    return sequence->hidden + time_of(sequence, step - 1) * sequence->batch * sequence->units;
}

/* Where gate `which` of element `index` of the state lies among one step's gates. */
static int64_t gate_index(const Sequence *sequence, int64_t index, int which) {
    return index / sequence->units * sequence->width + which * sequence->units +
           index % sequence->units;
}

static Unit unit_at(const Sequence *sequence, int64_t step, int64_t index) {
    Cell cell = sequence->node->recurrence.cell;
    int64_t gates = sequence->batch * sequence->width;
    Unit unit = {.previous = cell == CELL_LSTM
                                 ? sequence->cells[step * sequence->batch * sequence->units + index]
                                 : hidden_before(sequence, step)[index]};
    for (int which = 0; which < cell_gates(cell); which++) {
        int64_t at = gate_index(sequence, index, which);
        unit.share[which] = sequence->shares[time_of(sequence, step) * gates + at];
        unit.echo[which] = sequence->echoes[step * gates + at];
    }
    if (cell == CELL_GRU)
        unit.echo[2] += sequence->extra[index % sequence->units];
    return unit;
}

static void replay(Sequence *sequence) {
    int64_t states = sequence->batch * sequence->units;
    int units = (int)sequence->units;
    int width = (int)sequence->width;
    bool lstm = sequence->node->recurrence.cell == CELL_LSTM;
    if (lstm)
        memcpy(sequence->cells, sequence->extra, (size_t)states * sizeof(float));
    for (int64_t step = 0; step < sequence->steps; step++) {
        matrix_multiply((Sides){sequence->batch, width, units},
                        matrix_of(hidden_before(sequence, step), units),
                        matrix_transposed(sequence->weights, units),
                        matrix_of(sequence->echoes + step * sequence->batch * width, width));
        for (int64_t i = 0; lstm && i < states; i++) {
            Unit unit = unit_at(sequence, step, i);
            sequence->cells[(step + 1) * states + i] = lstm_cell(&unit);
        }
    }
}

/* Leaves the gradient of the step's echoes in their place. */
static void step_back(Probe *probe, const Sequence *sequence, int64_t step, float *by_cell,
                      float *weight_gradient) {
    const Node *node = sequence->node;
    Cell cell = node->recurrence.cell;
    int64_t states = sequence->batch * sequence->units;
    int64_t gates = sequence->batch * sequence->width;
    float *by_states = probe_gradient(probe, node);
    const float *by_hidden = by_states + time_of(sequence, step) * states;
    float *by_previous = step > 0 ? by_states + time_of(sequence, step - 1) * states
                                  : probe_gradient(probe, node->inputs[2]);
    float *by_shares = probe_gradient(probe, node->inputs[0]) + time_of(sequence, step) * gates;
    float *by_echoes = sequence->echoes + step * gates;
    for (int64_t i = 0; i < states; i++) {
        Unit unit = unit_at(sequence, step, i);
        UnitGradient by = unit_gradient(cell, &unit, by_hidden[i], by_cell[i]);
        for (int which = 0; which < cell_gates(cell); which++) {
            by_shares[gate_index(sequence, i, which)] += by.share[which];
            by_echoes[gate_index(sequence, i, which)] = by.echo[which];
        }
        if (cell == CELL_LSTM)
            by_cell[i] = by.previous;
        else
            by_previous[i] += by.previous;
    }
    int batch = (int)sequence->batch;
    int units = (int)sequence->units;
    int width = (int)sequence->width;
    matrix_accumulate((Sides){batch, units, width}, matrix_of(by_echoes, width),
                      matrix_of(sequence->weights, units), matrix_of(by_previous, units));
    matrix_accumulate((Sides){width, units, batch}, matrix_transposed(by_echoes, width),
                      matrix_of(hidden_before(sequence, step), units),
                      matrix_of(weight_gradient, units));
}

void gradient_of_recurrent(Probe *probe, const Node *node) {
    const int64_t *gates = node->inputs[0]->shape.extents;
    int64_t states = node_elements(node->inputs[2]);
    g_autofree float *echoes = g_new(float, node_elements(node->inputs[0]));
    g_autofree float *cells = g_new0(float, (gates[0] + 1) * states);
    Sequence sequence = {
        .node = node,
        .steps = gates[0],
        .batch = gates[1],
        .units = node->shape.extents[2],
        .width = gates[2],
        .shares = probe_values(probe, node->inputs[0]),
        .weights = probe_values(probe, node->inputs[1]),
        .first_hidden = probe_values(probe, node->inputs[2]),
        .extra = probe_values(probe, node->inputs[node->input_count - 1]),
        .hidden = probe_values(probe, node),
        .echoes = echoes,
        .cells = cells,
    };
    replay(&sequence);

    g_autofree float *weight_gradient = g_new0(float, node_elements(node->inputs[1]));
    g_autofree float *by_cell = g_new0(float, states);
    if (node->recurrence.keeps_cell)
        cblas_scopy((int)states, probe_gradient(probe, node) + sequence.steps * states, 1, by_cell,
                    1);
    for (int64_t step = sequence.steps; step-- > 0;)
        step_back(probe, &sequence, step, by_cell, weight_gradient);
    if (node->recurrence.cell == CELL_LSTM)
        cblas_saxpy((int)states, 1, by_cell, 1, probe_gradient(probe, node->inputs[3]), 1);
    probe_weigh(probe, node, weight_gradient);
}
