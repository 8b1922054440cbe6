/* Chooses between a tree's expression, a curve and a table: see formula.h. */
#include "compiler/arithmetic/formula.h"

#include "compiler/arithmetic/evaluator.h"

/* Costs are in operations, and the same for every machine, since they decide a rounding. */
enum {
    SLOW_OPERATION_COST = 16,
    CURVE_LEAST_COST = 24,       /* twice that of a curve */
    CURVE_LEAST_ELEMENTS = 2048, /* fewer do not repay loading the table */
};

static int leaf_bytes(const Expression *expression) {
    return expression->leaf_count == 1 ? gpnpu_type_bytes(expression->leaves[0]->format.type) : 0;
}

static int cost_of(const Expression *expression) {
    g_auto(Evaluator) evaluator = evaluator_new(NULL, NULL);
    Value leaf = evaluator_read(&evaluator, NULL, 0);
    expression_word(&evaluator.alu, expression, &leaf);
    return evaluator.operations + (SLOW_OPERATION_COST - 1) * evaluator.slow_operations;
}

static Curve *fitted_curve(const Expression *expression) {
    const double tolerance_of_range = 1e-5;
    const Node *root = expression->root;
    if (leaf_bytes(expression) != 2 || node_elements(root) < CURVE_LEAST_ELEMENTS ||
        !expression_is_continuous(expression) || cost_of(expression) < CURVE_LEAST_COST)
        return NULL;
    Fixed x = fixed_stored((Value){0}, &expression->leaves[0]->format);
    Curve curve;
    double error =
        curve_fit(&curve, expression_real, expression, fixed_least(x), fixed_greatest(x));
    double range = fmaxf(-root->range[0], root->range[1]);
    if (error + curve.scale > fmax(root->format.scale / 2, tolerance_of_range * range))
        return NULL;
    return g_memdup2(&curve, sizeof curve);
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
    if (arithmetic->options.uses_curves)
        formula.curve = fitted_curve(&formula.expression);
    return formula;
}

void formula_clear(Formula *formula) {
    g_free(formula->curve);
    g_free(formula->table);
}

Value formula_word(Alu *alu, const Formula *formula, const Value *leaves) {
    const Expression *expression = &formula->expression;
    if (!formula->curve)
        return expression_word(alu, expression, leaves);
    Fixed x = fixed_stored(leaves[0], &expression->leaves[0]->format);
    return expression_store(alu, expression, curve_evaluate(alu, formula->curve, x));
}
