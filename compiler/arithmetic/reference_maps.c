/* The integer reference's maps, reductions and gathers: their recipes, on a run of elements at a
 * time. */
#include "compiler/arithmetic/formula.h"
#include "compiler/arithmetic/operations.h"
#include "compiler/arithmetic/reducer.h"
#include "compiler/arithmetic/whole.h"

/* Begins the run from element `first` on, of `count` in all, and reads the leaves. */
static void begin_run(const IntegerRun *run, const Expression *expression, int64_t first,
                      int64_t count, Value *leaves) {
    evaluator_begin(run->evaluator, (int)MIN(count - first, EVALUATOR_RUN));
    for (int leaf = 0; leaf < expression->leaf_count; leaf++)
        leaves[leaf] =
            evaluator_read(run->evaluator, words_of(run, expression->leaves[leaf]) + first, 1);
}

static void map_elements(const IntegerRun *run, const Formula *formula, int32_t *output) {
    const Expression *expression = &formula->expression;
    int64_t count = node_elements(expression->root);
    for (int64_t i = 0; formula->table && i < count; i++)
        output[i] =
            formula->table[words_of(run, expression->leaves[0])[i] - formula_first_entry(formula)];
    for (int64_t first = 0; !formula->table && first < count; first += EVALUATOR_RUN) {
        Value leaves[TREE_MAX_LEAVES];
        begin_run(run, expression, first, count, leaves);
        evaluator_write(run->evaluator, output + first,
                        formula_word(&run->evaluator->alu, formula, leaves));
    }
}

/* The words of one result. */
typedef int32_t Totals[REDUCER_MAX_WORDS];

static void combine(const Reducer *reducer, Totals totals, const Totals words) {
    for (int word = reducer->word_count - 1; word >= 0; word--) {
        if (reducer->combine[word] != ISA_VSEL)
            totals[word] = isa_operate(reducer->combine[word], totals[word], words[word], 0, false);
        else if (totals[0] < words[0])
            totals[word] = words[word];
    }
}

/* Takes in the elements of `count` results, from result `first` on. */
static void total_up(const IntegerRun *run, const Reducer *reducer, int64_t first, int count,
                     Totals *totals) {
    for (int result = 0; result < count; result++)
        memcpy(totals[result], reducer->identity, sizeof(Totals));
    int64_t start = first * reducer->count, end = start + count * reducer->count;
    for (int64_t at = start; at < end; at += EVALUATOR_RUN) {
        Value leaves[TREE_MAX_LEAVES], words[REDUCER_MAX_WORDS] = {0};
        begin_run(run, reducer->expression, at, end, leaves);
        reducer_words(&run->evaluator->alu, reducer, leaves, words);
        const int32_t *firsts = evaluator_words(run->evaluator, words[0]);
        const int32_t *seconds = evaluator_words(run->evaluator, words[1]);
        bool counts = reducer->node->reduction == REDUCE_ARGMAX;
        for (int i = 0; i < run->evaluator->count; i++) {
            int64_t element = at + i - start;
            combine(reducer, totals[element / reducer->count],
                    (Totals){firsts[i], counts ? (int32_t)(element % reducer->count) : seconds[i]});
        }
    }
}

static void reduce_elements(const IntegerRun *run, const Reducer *reducer, int32_t *output) {
    int64_t results = node_elements(reducer->node);
    for (int64_t first = 0; first < results; first += EVALUATOR_RUN) {
        Totals totals[EVALUATOR_RUN];
        int count = (int)MIN(results - first, EVALUATOR_RUN);
        total_up(run, reducer, first, count, totals);
        evaluator_begin(run->evaluator, count);
        Value words[REDUCER_MAX_WORDS];
        for (int word = 0; word < REDUCER_MAX_WORDS; word++)
            words[word] =
                evaluator_read(run->evaluator, (const int32_t *)totals + word, REDUCER_MAX_WORDS);
        evaluator_write(run->evaluator, output + first,
                        reducer_result(&run->evaluator->alu, reducer, words));
    }
}

void integer_tree(const IntegerRun *run, const GPtrArray *tree, int32_t *output) {
    const Node *result = tree->pdata[tree->len - 1];
    g_auto(Formula) formula =
        formula_new(run->arithmetic, (Node *const *)tree->pdata, (int)tree->len);
    if (result->operation != OP_REDUCE) {
        map_elements(run, &formula, output);
        return;
    }
    Reducer reducer = reducer_new(result, &formula.expression);
    reduce_elements(run, &reducer, output);
}

void integer_gather(const IntegerRun *run, const Node *node, int32_t *output) {
    Evaluator *evaluator = run->evaluator;
    const int32_t *table = words_of(run, node->inputs[0]);
    int64_t count = node_elements(node->inputs[1]), length = node->inputs[0]->shape.extents[1];
    for (int64_t first = 0; first < count; first += EVALUATOR_RUN) {
        evaluator_begin(evaluator, (int)MIN(count - first, EVALUATOR_RUN));
        Value indices = evaluator_read(evaluator, words_of(run, node->inputs[1]) + first, 1);
        const int32_t *rows =
            evaluator_words(evaluator, gather_row(&evaluator->alu, node, indices, true));
        for (int i = 0; i < evaluator->count; i++, output += length)
            memcpy(output, table + rows[i] * length, (size_t)length * sizeof *output);
    }
}
