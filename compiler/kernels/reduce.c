/* The totals are variables, which start from the first element where that has code of its own. */
#include "compiler/kernels/reduce.h"

bool stage_counts_elements(const Stage *stage) {
    return stage->first && stage->reducer->node->reduction == REDUCE_ARGMAX;
}

static void start_totals(Builder *builder, Stage *stage, const Value *words) {
    for (int word = 0; word < stage->reducer->word_count; word++)
        stage->totals[word] = builder_variable(builder, words[word]);
}

static void combine(Builder *builder, const Reducer *reducer, const Value *totals,
                    const Value *words) {
    for (int word = reducer->word_count - 1; word >= 0; word--) {
        if (reducer->combine[word] == ISA_VSEL)
            builder_assign(builder, totals[word],
                           alu_select(builder_alu(builder), ISA_VPLT, totals[0], words[0],
                                      words[word], totals[word]));
        else
            builder_update(builder, totals[word], reducer->combine[word], words[word]);
    }
}

static void take_elements(Walk *walk, void *user) {
    Stage *stage = user;
    for (int lane = 0; lane < walk->lanes; lane++) {
        Value words[TREE_MAX_LEAVES] = {0};
        map_read_leaves(walk, &stage->leaves, words);
        if (stage->first)
            reducer_words(builder_alu(walk->builder), stage->reducer, words, words);
        if (stage_counts_elements(stage))
            words[1] = stage->index;
        if (stage->totals[0].id)
            combine(walk->builder, stage->reducer, stage->totals, words);
        else
            start_totals(walk->builder, stage, words);
        if (stage_counts_elements(stage))
            builder_update(walk->builder, stage->index, ISA_VADD, value_constant(1));
    }
}

void reduce_box(Walk *walk, void *user) {
    Stage stage = *(const Stage *)user;
    const Reducer *reducer = stage.reducer;
    int lanes = stage.lanes;
    if (!walk_unrolls_inner_axes(walk, lanes))
        start_totals(
            walk->builder, &stage,
            (Value[]){value_constant(reducer->identity[0]), value_constant(reducer->identity[1])});
    if (stage_counts_elements(&stage))
        stage.index =
            builder_variable(walk->builder, !stage.last ? walk_read(walk, stage.first_index_stream)
                                                        : value_constant(0));
    walk_inner_axes(walk, lanes, take_elements, &stage);
    int output = walk->items->stream_count - 1;
    if (stage.last)
        walk_write(walk, output, reducer_result(builder_alu(walk->builder), reducer, stage.totals));
    else
        for (int word = 0; word < reducer->word_count; word++)
            walk_write(walk, output - word, stage.totals[word]);
}
