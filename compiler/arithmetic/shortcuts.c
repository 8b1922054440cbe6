/* Finds the parts of an expression that are costly, smooth functions of one value, and gives each a
 * curve. Going down from the root, a node tries the furthest argument first. */
#include "compiler/arithmetic/shortcuts.h"

#include "compiler/arithmetic/evaluator.h"
#include "compiler/graph/bounds.h"

/* Costs are in operations, and the same for every machine, since they decide a rounding. */
enum {
    SLOW_OPERATION_COST = 16,
    LEAST_SAVING = 3,
    LEAST_ELEMENTS = 1024, /* fewer do not repay loading the tables */
    MOST_FITS = 8,         /* that are tried, to bound the time */
};

typedef struct {
    Expression *expression;
    Ending ending;
    bool visited[TREE_MAX_NODES];
    int fits_left, bytes_left;
} Search;

/* What a node's word means, and what it costs from the leaves on. */
static int measure(const Expression *expression, const Node *node, Fixed *meaning) {
    g_auto(Evaluator) evaluator = evaluator_new(NULL, NULL);
    Value leaves[TREE_MAX_LEAVES];
    for (int leaf = 0; leaf < expression->leaf_count; leaf++)
        leaves[leaf] = evaluator_read(&evaluator, NULL, 0);
    *meaning = expression_value(&evaluator.alu, expression, leaves, node);
    meaning->value = (Value){0};
    return evaluator.operations + (SLOW_OPERATION_COST - 1) * evaluator.slow_operations;
}

static void mark_needed(const Expression *expression, const Node *node, const Node *argument,
                        bool *needed) {
    int index = expression_index(expression, node);
    if (index < 0 || node == argument || needed[index])
        return;
    needed[index] = true;
    for (int input = 0; input < node->input_count; input++)
        mark_needed(expression, node->inputs[input], argument, needed);
}

/* Returns false unless `result` is a continuous function of `argument` alone. */
static bool part_between(const Expression *expression, const Node *argument, const Node *result,
                         Expression *part) {
    bool needed[TREE_MAX_NODES] = {0};
    const Node *nodes[TREE_MAX_NODES];
    int count = 0, leaves = 0;
    mark_needed(expression, result, argument, needed);
    for (int index = 0; index < expression->node_count; index++) {
        const Node *node = expression->nodes[index];
        for (int input = 0; needed[index] && input < node->input_count; input++)
            leaves += node->inputs[input] != argument &&
                      expression_index(expression, node->inputs[input]) < 0 &&
                      !node_is_uniform(node->inputs[input], NULL);
        if (needed[index])
            nodes[count++] = node;
    }
    if (leaves > 0)
        return false;
    *part = expression_of(expression->arithmetic, (Node *const *)nodes, count, result);
    return part->leaf_count == 1 && expression_is_continuous(part);
}

static bool is_slow(const Node *node) {
    return node->operation == OP_MAP &&
           ((node->function >= MAP_SQRT && node->function <= MAP_SOFTPLUS) ||
            node->function == MAP_DIV || node->function == MAP_POW);
}

static int count_slow(const Expression *expression) {
    int count = 0;
    for (int index = 0; index < expression->node_count; index++)
        count += is_slow(expression->nodes[index]);
    return count;
}

/* A quantised model's own roundings must hardly ever go the other way. */
static double stored_tolerance(const Search *search) {
    const Expression *expression = search->expression;
    bool by_model = arithmetic_rounding(expression->arithmetic, expression->root).by_model;
    return search->ending.format.scale / (by_model ? 64 : 4);
}

static bool fit_part(Search *search, const Expression *part) {
    Expression *expression = search->expression;
    const Node *argument = part->leaves[0], *result = part->root;
    bool stores = result == search->ending.input;
    bool leaves_more = count_slow(part) < count_slow(expression);
    Fixed x, y;
    int cost = measure(expression, result, &y) + stores;
    cost -= measure(expression, argument, &x);
    CurveGoal goal = {
        .function = expression_real,
        .user = part,
        .argument = x,
        .type = expression_index(expression, argument) < 0 ? argument->format.type : GPNPU_I32,
        .domain = {fixed_least(x), fixed_greatest(x)},
        .usual = {argument->range[0], argument->range[1]},
        .tolerance = fmax(result->tolerance, stores ? stored_tolerance(search) : 0),
        .stored = stores ? &search->ending.format : NULL,
        .most_operations = cost - LEAST_SAVING,
        .most_bytes = MIN(search->bytes_left, leaves_more ? CURVE_LEAST_BYTES : CURVE_MOST_BYTES)};
    if (node_is_map(argument, MAP_SUB) && node_takes_own_reduction(argument, REDUCE_MAX))
        goal.domain.high = fmin(goal.domain.high, 2 * argument->inputs[1]->format.scale);
    Curve curve;
    if (fixed_is_constant(x) || cost <= 2 * LEAST_SAVING || search->fits_left-- <= 0 ||
        !curve_fit(&curve, &goal))
        return false;
    search->bytes_left -= curve_bytes(&curve);
    expression->shortcuts[expression->shortcut_count++] =
        (Shortcut){argument, result, g_memdup2(&curve, sizeof curve)};
    return true;
}

/* What an argument's word means depends on the curves before it, so those are settled first. */
static void visit(Search *search, const Node *node) {
    const Expression *expression = search->expression;
    int index = expression_index(expression, node);
    if (index < 0 || search->visited[index])
        return;
    search->visited[index] = true;
    for (int at = -expression->leaf_count; at < index && node->operation == OP_MAP; at++) {
        const Node *argument = at < 0 ? expression->leaves[-at - 1] : expression->nodes[at];
        Expression part;
        if (!part_between(expression, argument, node, &part) || part.leaves[0] != argument)
            continue;
        visit(search, argument);
        if (expression->shortcut_count < EXPRESSION_MAX_SHORTCUTS && fit_part(search, &part))
            return;
    }
    for (int input = 0; input < node->input_count; input++)
        visit(search, node->inputs[input]);
}

void shortcuts_find(Expression *expression) {
    Search search = {expression, expression_ending(expression), .fits_left = MOST_FITS,
                     .bytes_left = CURVE_MOST_BYTES};
    if (node_elements(expression->root) >= LEAST_ELEMENTS)
        visit(&search, search.ending.input);
}

void shortcuts_free(Expression *expression) {
    for (int index = 0; index < expression->shortcut_count; index++)
        g_free(expression->shortcuts[index].curve);
}
