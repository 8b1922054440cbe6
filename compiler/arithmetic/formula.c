/* Chooses between a tree's expression, a curve and a table: see formula.h. */
#include "compiler/arithmetic/formula.h"

#include "compiler/arithmetic/evaluator.h"
#include "compiler/arithmetic/shortcuts.h"

static int leaf_bytes(const Expression *expression) {
    return expression->leaf_count == 1 ? gpnpu_type_bytes(expression->leaves[0]->format.type) : 0;
}

bool formula_suits_table(const Formula *formula) {
    return leaf_bytes(&formula->expression) == 1;
}

int32_t formula_first_entry(const Formula *formula) {
    return formula->expression.leaves[0]->format.type == GPNPU_I8 ? INT8_MIN : 0;
}

static int32_t entry_word(const Formula *formula, int entry) {
    const GpnpuFormat *format = &formula->expression.leaves[0]->format;
    return CLAMP(formula_first_entry(formula) + entry, format->low, format->high);
}

static void note_saturation(void *saturations, const Watch *watch, const double *excesses,
                            int count) {
    TableSaturation saturation = {.watch = *watch};
    memcpy(saturation.excesses, excesses, (size_t)count * sizeof *excesses);
    g_array_append_val(saturations, saturation);
}

GArray *formula_tabulate(const Formula *formula, int32_t words[TABLE_ENTRIES]) {
    GArray *saturations = g_array_new(FALSE, FALSE, sizeof(TableSaturation));
    for (int entry = 0; entry < TABLE_ENTRIES; entry++)
        words[entry] = formula->table ? formula->table[entry] : entry_word(formula, entry);
    if (formula->table)
        return saturations;
    g_auto(Evaluator) evaluator = evaluator_new(note_saturation, saturations);
    evaluator_begin(&evaluator, TABLE_ENTRIES);
    Value leaf = evaluator_read(&evaluator, words, 1);
    evaluator_write(&evaluator, words, formula_word(&evaluator.alu, formula, &leaf));
    return saturations;
}

static int32_t *table_of_floats(const Formula *formula) {
    const Expression *expression = &formula->expression;
    if (!formula_suits_table(formula) || gpnpu_type_bytes(expression->root->format.type) != 1 ||
        !arithmetic_rounding(expression->arithmetic, expression->root).by_model)
        return NULL;
    int32_t in_floats[TABLE_ENTRIES], in_words[TABLE_ENTRIES];
    g_array_unref(formula_tabulate(formula, in_words));
    for (int entry = 0; entry < TABLE_ENTRIES; entry++)
        in_floats[entry] = expression_word_in_floats(expression, entry_word(formula, entry));
    return memcmp(in_floats, in_words, sizeof in_words) ? g_memdup2(in_floats, sizeof in_floats)
                                                        : NULL;
}

Formula formula_new(const Arithmetic *arithmetic, Node *const *nodes, int count) {
    const Node *result = nodes[count - 1];
    if (result->operation == OP_REDUCE)
        return (Formula){.expression =
                             expression_of(arithmetic, nodes, count - 1, result->inputs[0])};
    Formula formula = {.expression = expression_of(arithmetic, nodes, count, result)};
    formula.table = table_of_floats(&formula);
    if (arithmetic->options.uses_curves && !formula_suits_table(&formula))
        shortcuts_find(&formula.expression);
    return formula;
}

void formula_clear(Formula *formula) {
    shortcuts_free(&formula->expression);
    g_free(formula->table);
}

int formula_tables(const Formula *formula, const Table *tables[FORMULA_MAX_TABLES]) {
    int count = 0;
    for (int index = 0; index < formula->expression.shortcut_count; index++) {
        const Curve *curve = formula->expression.shortcuts[index].curve;
        tables[count++] = &curve->cells;
        tables[count++] = &curve->pieces;
    }
    return count;
}

Value formula_word(Alu *alu, const Formula *formula, const Value *leaves) {
    return expression_word(alu, &formula->expression, leaves);
}
