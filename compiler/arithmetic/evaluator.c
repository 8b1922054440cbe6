/* Each operation is a loop over the definitions in isa/arithmetic.h. */
#include "compiler/arithmetic/evaluator.h"

#include "isa/excess.h"

static int32_t *new_row(Evaluator *evaluator, Value *value) {
    if (evaluator->used_rows == evaluator->rows->len)
        g_ptr_array_add(evaluator->rows, g_new(int32_t, EVALUATOR_RUN));
    *value = (Value){.id = (int)++evaluator->used_rows};
    return evaluator->rows->pdata[value->id - 1];
}

Value evaluator_read(Evaluator *evaluator, const int32_t *words, int64_t stride) {
    Value value;
    int32_t *row = new_row(evaluator, &value);
    for (int i = 0, count = evaluator->count; i < count; i++)
        row[i] = words[i * stride];
    return value;
}

const int32_t *evaluator_words(Evaluator *evaluator, Value value) {
    int id = value.id ? value.id : evaluator_read(evaluator, &value.constant, 0).id;
    return evaluator->rows->pdata[id - 1 + value.part];
}

void evaluator_write(Evaluator *evaluator, int32_t *words, Value value) {
    memcpy(words, evaluator_words(evaluator, value), (size_t)evaluator->count * sizeof *words);
}

/* Turns what the results would have been into their excesses. */
static void report(const Evaluator *evaluator, const Watch *watch, double *unclamped) {
    bool any = false;
    for (int i = 0; i < evaluator->count; i++) {
        unclamped[i] = isa_excess(&watch->limits, unclamped[i]);
        any |= unclamped[i] > 0;
    }
    if (any)
        evaluator->saturated(evaluator->user, watch, unclamped, evaluator->count);
}

static inline void operate_on_row(IsaOpcode opcode, int32_t *row, const int32_t *first,
                                  const int32_t *second, int shift, int count) {
    for (int i = 0; i < count; i++)
        row[i] = isa_operate(opcode, first[i], second[i], shift, false);
}

/* The common operations get a loop each, with no choice inside it. */
static __attribute__((flatten)) void operate_on_rows(IsaOpcode opcode, int32_t *row,
                                                     const int32_t *first, const int32_t *second,
                                                     int shift, int count) {
    switch (opcode) {
    case ISA_VADD: operate_on_row(ISA_VADD, row, first, second, shift, count); break;
    case ISA_VSUB: operate_on_row(ISA_VSUB, row, first, second, shift, count); break;
    case ISA_VSRA: operate_on_row(ISA_VSRA, row, first, second, shift, count); break;
    case ISA_VFMUL: operate_on_row(ISA_VFMUL, row, first, second, shift, count); break;
    default: operate_on_row(opcode, row, first, second, shift, count);
    }
}

static Value operate(Alu *alu, IsaOpcode opcode, Value a, Value b, int shift, Watch watch) {
    Evaluator *evaluator = (Evaluator *)alu;
    const int32_t *first = evaluator_words(evaluator, a), *second = evaluator_words(evaluator, b);
    Value result;
    int32_t *row = new_row(evaluator, &result);
    operate_on_rows(opcode, row, first, second, shift, evaluator->count);
    evaluator->operations++;
    evaluator->slow_operations += opcode == ISA_VDIV || opcode >= ISA_VSQRT;
    if (watch.node && evaluator->saturated) {
        double unclamped[EVALUATOR_RUN];
        for (int i = 0; i < evaluator->count; i++)
            unclamped[i] = isa_unclamped(opcode, first[i], second[i], shift);
        report(evaluator, &watch, unclamped);
    }
    return result;
}

static Value select_words(Alu *alu, IsaOpcode test, Value left, Value right, Value if_true,
                          Value if_false) {
    Evaluator *evaluator = (Evaluator *)alu;
    const int32_t *holds = evaluator_words(evaluator, alu_binary(alu, test, left, right));
    const int32_t *first = evaluator_words(evaluator, if_true);
    const int32_t *second = evaluator_words(evaluator, if_false);
    Value result;
    int32_t *row = new_row(evaluator, &result);
    for (int i = 0, count = evaluator->count; i < count; i++)
        row[i] = holds[i] ? first[i] : second[i];
    evaluator->operations++;
    return result;
}

static Value requantise_by_parts(Evaluator *evaluator, Value a, const Value parts[4],
                                 IsaRounding rounding, Watch watch) {
    const int32_t *words = evaluator_words(evaluator, a), *by[4];
    for (size_t part = 0; part < G_N_ELEMENTS(by); part++)
        by[part] = evaluator_words(evaluator, parts[part]);
    double unclamped[EVALUATOR_RUN];
    Value result;
    int32_t *row = new_row(evaluator, &result);
    for (int i = 0, count = evaluator->count; i < count; i++) {
        IsaRequantiser own = {by[0][i], by[1][i], by[2][i], by[3][i]};
        int64_t word = isa_requantise_unclamped(words[i], &own, rounding.to_even);
        row[i] = isa_clamp(word, rounding.low, rounding.high);
        unclamped[i] = (double)word;
    }
    evaluator->operations++;
    if (watch.node && evaluator->saturated)
        report(evaluator, &watch, unclamped);
    return result;
}

static Value requantise(Alu *alu, Value a, IsaRequantiser by, IsaRounding rounding, Watch watch) {
    const Value parts[] = {value_constant(by.bias), value_constant(by.multiplier),
                           value_constant(by.shift), value_constant(by.offset)};
    return requantise_by_parts((Evaluator *)alu, a, parts, rounding, watch);
}

static Value requantise_by(Alu *alu, Value a, Value by, IsaRounding rounding, Watch watch) {
    const Value parts[] = {value_part(by, 0), value_part(by, 1), value_part(by, 2),
                           value_part(by, 3)};
    return requantise_by_parts((Evaluator *)alu, a, parts, rounding, watch);
}

/* The parts of a value are consecutive rows. */
static Value look_up(Alu *alu, const Table *table, Value offset_bytes) {
    Evaluator *evaluator = (Evaluator *)alu;
    const int32_t *offsets = evaluator_words(evaluator, offset_bytes);
    int element_bits = gpnpu_type_bytes(table->type) / 2;
    Value parts[4] = {0};
    for (int part = 0; part < table->width; part++) {
        int32_t *row = new_row(evaluator, &parts[part]);
        int start = part - table->first * table->width;
        for (int i = 0, count = evaluator->count; i < count; i++)
            row[i] = table->words[start + (offsets[i] >> element_bits)];
    }
    evaluator->operations++;
    return parts[0];
}

Evaluator evaluator_new(SaturationHook *saturated, void *user) {
    return (Evaluator){{operate, select_words, requantise, requantise_by, look_up, {0}},
                       saturated,
                       user,
                       .rows = g_ptr_array_new_with_free_func(g_free)};
}

void evaluator_clear(Evaluator *evaluator) {
    g_ptr_array_unref(evaluator->rows);
}

void evaluator_begin(Evaluator *evaluator, int count) {
    g_assert(count <= EVALUATOR_RUN);
    evaluator->count = count;
    evaluator->used_rows = 0;
    evaluator->operations = evaluator->slow_operations = 0;
}
