/* The totals are variables, which start from the first element where that has code of its own. */
#include "compiler/kernels/reduce.h"

#include "compiler/kernels/team.h"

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

/* A maximum does not mind an element that comes twice, but a sum does. */
static void take_tail(Walk *walk, void *user) {
    const Stage *stage = user;
    Alu *alu = builder_alu(walk->builder);
    const bool sums = stage->reducer->combine[0] == ISA_VADD;
    const Value is_own = sums ? team_mask_of_last(walk->builder, stage->team_pes) : (Value){0};
    for (int lane = 0; lane < walk->lanes; lane++) {
        Value words[TREE_MAX_LEAVES] = {0};
        map_read_leaves(walk, &stage->leaves, words);
        reducer_words(alu, stage->reducer, words, words);
        for (int word = 0; sums && word < stage->reducer->word_count; word++)
            words[word] = alu_binary(alu, ISA_VAND, words[word], is_own);
        combine(walk->builder, stage->reducer, stage->totals, words);
    }
}

static void join_team(Walk *walk, Stage *stage) {
    const Reducer *reducer = stage->reducer;
    builder_share_values(walk->builder, stage->team_pes);
    if (stage->tail)
        walk_beyond_inner_axis(walk, stage->tail, take_tail, stage);
    for (int word = 0; word < reducer->word_count; word++)
        stage->totals[word] = team_combine(walk->builder, stage->team_pes, reducer->combine[word],
                                           reducer->identity[word], stage->totals[word]);
}

static void take_box(Walk *walk, Stage *stage) {
    const Reducer *reducer = stage->reducer;
    if (!walk_unrolls_inner_axes(walk, stage->lanes))
        start_totals(
            walk->builder, stage,
            (Value[]){value_constant(reducer->identity[0]), value_constant(reducer->identity[1])});
    if (stage_counts_elements(stage))
        stage->index = builder_variable(walk->builder,
                                        !stage->last ? walk_read(walk, stage->first_index_stream)
                                                     : value_constant(0));
    walk_inner_axes(walk, stage->lanes, take_elements, stage);
    if (stage->team_pes > 1)
        join_team(walk, stage);
}

int reduce_lanes(const Items *items) {
    enum { SMALL_BOX = 16, LANES = 3 };
    const Stage *stage = items->user;
    bool is_small = items_span(items, items->item_rank, items->rank) <= SMALL_BOX;
    return is_small && !stage_counts_elements(stage) ? MIN(stage->lanes, LANES) : 1;
}

void reduce_box(Walk *walk, void *user) {
    Stage stages[ITEMS_MAX_LANES];
    for (int lane = 0; lane < walk->lanes; lane++) {
        if (lane > 0)
            walk_next_box(walk);
        stages[lane] = *(const Stage *)user;
        take_box(walk, &stages[lane]);
    }
    const int output = walk->items->stream_count - 1;
    for (Stage *stage = stages; stage < stages + walk->lanes && stage->last; stage++)
        stage->totals[0] =
            reducer_result(builder_alu(walk->builder), stage->reducer, stage->totals);
    for (const Stage *stage = stages; stage < stages + walk->lanes; stage++)
        for (int word = 0; word < (stage->last ? 1 : stage->reducer->word_count); word++)
            walk_write(walk, output - word, stage->totals[word]);
}
