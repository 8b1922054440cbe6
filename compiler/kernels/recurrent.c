/* Packing a recurrent layer's units, and moving their words to and from its arithmetic. */
#include "compiler/kernels/recurrent.h"

#include "isa/arithmetic.h"

enum { INPUT_HIDDEN = 2, INPUT_CELL };

Cells *cells_new(const Arithmetic *arithmetic, const Node *node) {
    RecurrentLayer layer = recurrent_layer_new(arithmetic, node);
    const QuantisedWeights *weights = &layer.node->weights;
    int weight_bytes = gpnpu_type_bytes(weights->type);
    Cells cells = {layer, .header_bytes = (layer.gates + (layer.biases != NULL)) * WORD_BYTES,
                   .row_bytes = layer.units * weight_bytes};
    cells.unit_bytes = cells.header_bytes + layer.gates * cells.row_bytes;
    cells.units = g_malloc((size_t)(layer.units * cells.unit_bytes));
    for (int64_t unit = 0; unit < layer.units; unit++) {
        uint8_t *header = cells.units + unit * cells.unit_bytes;
        uint8_t *weight = header + cells.header_bytes;
        for (int gate = 0; gate < layer.gates; gate++, header += WORD_BYTES) {
            int64_t row = gate * layer.units + unit;
            isa_store_element(header, GPNPU_I32, layer.row_scales[row]);
            for (int64_t column = 0; column < layer.units; column++, weight += weight_bytes)
                isa_store_element(weight, weights->type,
                                  weights->values[row * layer.units + column]);
        }
        if (layer.biases)
            isa_store_element(header, GPNPU_I32, layer.biases[unit]);
    }
    return g_memdup2(&cells, sizeof cells);
}

void cells_free(void *details) {
    Cells *cells = details;
    recurrent_layer_clear(&cells->layer);
    g_free(cells->units);
    g_free(cells);
}

bool cells_load_state(const Cells *cells, int input) {
    const Node *node = cells->layer.node;
    return (input == INPUT_HIDDEN || node->recurrence.cell == CELL_LSTM) &&
           !node_is_uniform(node->inputs[input], NULL);
}

/* A new parameter of one element. */
static IsaOperand element_parameter(Builder *builder, Use use, const GpnpuFormat *format) {
    int pointer = builder_parameter(builder, use, 0, gpnpu_type_bytes(format->type));
    return isa_lrm(format->type, pointer, 0);
}

static Fixed first_state(Builder *builder, const Node *node) {
    float value = 0;
    if (node_is_uniform(node, &value))
        return fixed_constant(value);
    IsaOperand loaded = element_parameter(builder, USE_READS, &node->format);
    return fixed_stored(builder_read(builder, loaded), &node->format);
}

void cells_write_start(Builder *builder, const Cells *cells) {
    const RecurrentLayer *layer = &cells->layer;
    Alu *alu = builder_alu(builder);
    Fixed hidden = first_state(builder, layer->node->inputs[INPUT_HIDDEN]);
    bool has_cell = layer->node->recurrence.cell == CELL_LSTM;
    Fixed state = has_cell ? first_state(builder, layer->node->inputs[INPUT_CELL]) : hidden;
    IsaOperand own = element_parameter(builder, USE_WRITES, &layer->state);
    builder_write(builder, own, cell_state_word(alu, layer, state, true));
    IsaOperand shared = element_parameter(builder, USE_WRITES, &layer->hidden);
    builder_write(builder, shared, cell_hidden_word(alu, layer, hidden, true));
}

static int hidden_parameter(Builder *builder, const RecurrentLayer *layer, int64_t count) {
    return builder_parameter(builder, USE_READS, 0, count * gpnpu_type_bytes(layer->hidden.type));
}

void cells_write_chunk(Builder *builder, const Cells *cells, int64_t bytes, bool resumes) {
    const RecurrentLayer *layer = &cells->layer;
    GpnpuType type = layer->node->weights.type;
    int count = (int)(bytes / gpnpu_type_bytes(type));
    builder_seek(builder, hidden_parameter(builder, layer, count), 0);
    IsaOperand weights = isa_lrm(type, builder_parameter(builder, USE_READS, 0, bytes), 0);
    IsaOperand kept = isa_lrm(GPNPU_I32, builder_parameter(builder, USE_BOTH, 0, WORD_BYTES), 0);
    Value sum = resumes ? builder_variable(builder, builder_read(builder, kept)) : (Value){0};
    builder_write(builder, kept,
                  builder_dot(builder, sum, weights, (Factor){.type = layer->hidden.type}, count));
}

static Value read_word(Builder *builder, GpnpuType type, int pointer, int word) {
    return builder_read(builder, isa_lrm(type, pointer, word * WORD_BYTES));
}

static Value multiply_row(Builder *builder, const Cells *cells, int hidden, int unit, int gate) {
    const RecurrentLayer *layer = &cells->layer;
    int32_t offset = (int32_t)(cells->header_bytes + gate * cells->row_bytes);
    builder_seek(builder, hidden, 0);
    return builder_dot(builder, (Value){0}, isa_lrm(layer->node->weights.type, unit, offset),
                       (Factor){.type = layer->hidden.type}, (int)layer->units);
}

void cells_write_step(Builder *builder, const Cells *cells, bool multiplies,
                      const TablePlace *tables) {
    const RecurrentLayer *layer = &cells->layer;
    Alu *alu = builder_alu(builder);
    const int64_t gate_bytes = (int64_t)layer->gates * WORD_BYTES;
    int source = multiplies ? hidden_parameter(builder, layer, layer->units)
                            : builder_parameter(builder, USE_READS, 0, gate_bytes);
    int unit = builder_parameter(builder, USE_READS, 0,
                                 multiplies ? cells->unit_bytes : cells->header_bytes);
    int fed = builder_parameter(builder, USE_READS, 0, gate_bytes);
    IsaOperand state = element_parameter(builder, USE_BOTH, &layer->state);
    IsaOperand hidden = element_parameter(builder, USE_WRITES, &layer->hidden);
    IsaOperand result = element_parameter(builder, USE_WRITES, &layer->node->format);
    builder_use_tables(builder, tables);

    CellInputs inputs = {0};
    for (int gate = 0; gate < layer->gates; gate++) {
        inputs.sums[gate] = multiplies ? multiply_row(builder, cells, source, unit, gate)
                                       : read_word(builder, GPNPU_I32, source, gate);
        inputs.fed[gate] = read_word(builder, layer->node->inputs[0]->format.type, fed, gate);
        inputs.row_scales[gate] = read_word(builder, GPNPU_I32, unit, gate);
    }
    inputs.state = builder_read(builder, state);
    if (layer->biases)
        inputs.bias = read_word(builder, GPNPU_I32, unit, layer->gates);
    CellState next = cell_advance(alu, layer, &inputs);
    builder_write(builder, hidden, cell_hidden_word(alu, layer, next.hidden, false));
    builder_write(builder, state, cell_state_word(alu, layer, next.state, false));
    builder_write(builder, result, cell_output_word(alu, layer, next.hidden));
}

void cells_write_last_state(Builder *builder, const Cells *cells) {
    const RecurrentLayer *layer = &cells->layer;
    Value word = builder_read(builder, element_parameter(builder, USE_READS, &layer->state));
    IsaOperand result = element_parameter(builder, USE_WRITES, &layer->node->format);
    builder_write(builder, result,
                  cell_output_word(builder_alu(builder), layer, fixed_stored(word, &layer->state)));
}
