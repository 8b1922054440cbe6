/* The integer reference's recurrent layers: a step at a time, and a run of units at a time. */
#include "compiler/arithmetic/operations.h"
#include "compiler/arithmetic/recurrent_layer.h"

/* One sequence of the batch. */
typedef struct {
    const IntegerRun *run;
    const RecurrentLayer *layer;
    int64_t number;
    int32_t *hidden, *state; /* by unit */
    int32_t *sums;           /* by row of the weights */
} Sequence;

static Evaluator *begin_units(const Sequence *sequence, int64_t unit) {
    Evaluator *evaluator = sequence->run->evaluator;
    evaluator_begin(evaluator, (int)MIN(sequence->layer->units - unit, EVALUATOR_RUN));
    return evaluator;
}

static Fixed first_state(const Sequence *sequence, const Node *node, int64_t unit) {
    float value = 0;
    if (node_is_uniform(node, &value))
        return fixed_constant(value);
    const int32_t *words =
        words_of(sequence->run, node) + sequence->number * sequence->layer->units;
    return fixed_stored(evaluator_read(sequence->run->evaluator, words + unit, 1), &node->format);
}

static void start_units(const Sequence *sequence, int64_t unit) {
    const RecurrentLayer *layer = sequence->layer;
    Evaluator *evaluator = begin_units(sequence, unit);
    Fixed hidden = first_state(sequence, layer->node->inputs[2], unit);
    bool has_cell = layer->node->recurrence.cell == CELL_LSTM;
    Fixed state = has_cell ? first_state(sequence, layer->node->inputs[3], unit) : hidden;
    evaluator_write(evaluator, sequence->state + unit,
                    cell_state_word(&evaluator->alu, layer, state, true));
    evaluator_write(evaluator, sequence->hidden + unit,
                    cell_hidden_word(&evaluator->alu, layer, hidden, true));
}

static void multiply_hidden(const Sequence *sequence) {
    const RecurrentLayer *layer = sequence->layer;
    const int16_t *weights = layer->node->weights.values;
    for (int64_t row = 0; row < layer->gates * layer->units; row++) {
        int32_t sum = 0;
        for (int64_t unit = 0; unit < layer->units; unit++)
            sum = isa_add(sum, isa_multiply(*weights++, sequence->hidden[unit]));
        sequence->sums[row] = sum;
    }
}

static void advance_units(const Sequence *sequence, int64_t unit, const int32_t *fed,
                          int32_t *output) {
    const RecurrentLayer *layer = sequence->layer;
    Evaluator *evaluator = begin_units(sequence, unit);
    CellInputs inputs = {.state = evaluator_read(evaluator, sequence->state + unit, 1)};
    for (int gate = 0; gate < layer->gates; gate++) {
        int64_t row = gate * layer->units + unit;
        inputs.fed[gate] = evaluator_read(evaluator, fed + row, 1);
        inputs.sums[gate] = evaluator_read(evaluator, sequence->sums + row, 1);
        inputs.row_scales[gate] = evaluator_read(evaluator, layer->row_scales + row, 1);
    }
    if (layer->biases)
        inputs.bias = evaluator_read(evaluator, layer->biases + unit, 1);
    Alu *alu = &evaluator->alu;
    CellState next = cell_advance(alu, layer, &inputs);
    evaluator_write(evaluator, sequence->hidden + unit,
                    cell_hidden_word(alu, layer, next.hidden, false));
    evaluator_write(evaluator, sequence->state + unit,
                    cell_state_word(alu, layer, next.state, false));
    evaluator_write(evaluator, output + unit, cell_output_word(alu, layer, next.hidden));
}

static void keep_cells(const Sequence *sequence, int64_t unit, int32_t *output) {
    const RecurrentLayer *layer = sequence->layer;
    Evaluator *evaluator = begin_units(sequence, unit);
    Fixed cell = fixed_stored(evaluator_read(evaluator, sequence->state + unit, 1), &layer->state);
    evaluator_write(evaluator, output + unit, cell_output_word(&evaluator->alu, layer, cell));
}

static void run_sequence(const Sequence *sequence, int32_t *output) {
    const RecurrentLayer *layer = sequence->layer;
    const Node *node = layer->node;
    int64_t batch = node->shape.extents[1], units = layer->units;
    for (int64_t unit = 0; unit < units; unit += EVALUATOR_RUN)
        start_units(sequence, unit);
    for (int64_t step = 0; step < layer->steps; step++) {
        int64_t time = node->recurrence.reverse ? layer->steps - 1 - step : step;
        int64_t first = (time * batch + sequence->number) * units;
        multiply_hidden(sequence);
        for (int64_t unit = 0; unit < units; unit += EVALUATOR_RUN)
            advance_units(sequence, unit,
                          words_of(sequence->run, node->inputs[0]) + first * layer->gates,
                          output + first);
    }
    for (int64_t unit = 0; node->recurrence.keeps_cell && unit < units; unit += EVALUATOR_RUN)
        keep_cells(sequence, unit, output + (layer->steps * batch + sequence->number) * units);
}

void integer_recurrent(const IntegerRun *run, const Node *node, int32_t *output) {
    g_auto(RecurrentLayer) layer = recurrent_layer_new(run->arithmetic, node);
    g_autofree int32_t *words = g_new0(int32_t, (layer.gates + 2) * layer.units);
    Sequence sequence = {run, &layer, 0, words, words + layer.units, words + 2 * layer.units};
    for (; sequence.number < node->shape.extents[1]; sequence.number++)
        run_sequence(&sequence, output);
}
