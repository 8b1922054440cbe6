/* A map reads the leaves of several elements, computes them side by side, and then writes them. */
#include "compiler/kernels/map.h"

LeafStreams map_add_leaves(Items *items, const KernelCall *call) {
    LeafStreams leaves = {.leaf_count = call->input_count};
    for (int leaf = 0; leaf < call->input_count; leaf++) {
        const Operand *operand = &call->inputs[leaf];
        int same = 0;
        while (!operands_coincide(&call->inputs[same], operand))
            same++;
        leaves.streams[leaf] = same < leaf ? leaves.streams[same] : items->stream_count;
        if (same == leaf)
            items_add_operand(items, operand->node->name, operand, false);
    }
    leaves.stream_count = items->stream_count;
    return leaves;
}

void map_read_leaves(Walk *walk, const LeafStreams *leaves, Value *words) {
    Value streams[TREE_MAX_LEAVES];
    for (int stream = 0; stream < leaves->stream_count; stream++)
        streams[stream] = walk_read(walk, stream);
    for (int leaf = 0; leaf < leaves->leaf_count; leaf++)
        words[leaf] = streams[leaves->streams[leaf]];
}

void map_elements(Walk *walk, void *user) {
    const Mapping *mapping = user;
    Value results[ITEMS_MAX_LANES];
    for (int lane = 0; lane < walk->lanes; lane++) {
        Value leaves[TREE_MAX_LEAVES] = {0};
        map_read_leaves(walk, &mapping->leaves, leaves);
        results[lane] = recipe_word(walk->builder, &mapping->recipe, leaves);
    }
    for (int lane = 0; lane < walk->lanes; lane++)
        walk_write(walk, mapping->leaves.stream_count, results[lane]);
}

static void broadcast_elements(Builder *builder, int pointer, GpnpuType type, int64_t count) {
    if (!count)
        return;
    builder_loop(builder, count);
    builder_operate(builder, ISA_VMOV, isa_lrm_advancing(type, pointer, gpnpu_type_bytes(type)),
                    ISA_NO_OPERAND, isa_bus(type));
    builder_end(builder);
}

void broadcast_write(Builder *builder, int64_t bytes) {
    builder_seek(builder, builder_parameter(builder, USE_READS, 0, bytes), 0);
    int target = builder_parameter(builder, USE_WRITES, 0, bytes);
    broadcast_elements(builder, target, GPNPU_I32, bytes / WORD_BYTES);
    broadcast_elements(builder, target, GPNPU_I8, bytes % WORD_BYTES);
}

static void store_words(Builder *builder, int pointer, int words) {
    IsaOperand target = isa_lrm_advancing(GPNPU_I32, pointer, words * WORD_BYTES);
    if (words > 0)
        builder_emit(
            builder,
            (IsaInstruction){.opcode = ISA_VSTORE, .d = target, .a = isa_v(0), .count = words});
}

void fill_write(Builder *builder, int64_t bytes, uint32_t pattern) {
    int target = builder_parameter(builder, USE_WRITES, 0, bytes);
    for (int word = 0; word < WIDEST_ACCESS_WORDS; word++)
        builder_operate(builder, ISA_VMOV, isa_v(word), ISA_NO_OPERAND,
                        isa_immediate((int32_t)pattern));
    builder_loop(builder, bytes / WORD_BYTES / WIDEST_ACCESS_WORDS);
    store_words(builder, target, WIDEST_ACCESS_WORDS);
    builder_end(builder);
    store_words(builder, target, (int)(bytes / WORD_BYTES % WIDEST_ACCESS_WORDS));
}
