/* A call may be any box of the cache's rows and columns. The new row goes out first, from the box
 * that holds it, and comes back with the others, so the array has no part in this. */
#include "compiler/kernels/cache.h"

static int operand_parameter(Builder *builder, const Operand *operand, Use use) {
    Span span = operand_span(operand);
    return builder_parameter(builder, use, span.start - operand->view.offset,
                             span.end - operand->view.offset);
}

static void hold_within(Builder *builder, int x, int64_t low, int64_t high) {
    int bound = builder_take_x(builder);
    for (int end = 0; end < 2; end++) {
        builder_add(builder, bound, 0, end ? high : low);
        builder_skip_if(builder, ISA_BGE, end ? bound : x, end ? x : bound);
        builder_add(builder, x, bound, 0);
        builder_end(builder);
    }
    builder_release_x(builder, bound);
}

static Transfer row_transfer(IsaEngine engine, const Operand *cache) {
    return (Transfer){.engine = engine,
                      .bytes = cache->shape.extents[1] * operand_element_bytes(cache)};
}

/* x[index] counts from the box's first row, and may lie outside it. */
static void write_row(Builder *builder, const Operand *cache, const int *inputs, int index) {
    Transfer transfer = row_transfer(ISA_ENGINE_WRITE, cache);
    Burst burst = burst_of(builder_machine(builder), &transfer);
    int x = builder_take_x(builder);
    builder_add(builder, x, 0, cache->shape.extents[0]);
    builder_skip_if(builder, ISA_BGEU, index, x);
    builder_add(builder, x, 0, cache->view.strides[0]);
    builder_operate(builder, ISA_MUL, isa_x(x), isa_x(x), isa_x(index));
    builder_operate(builder, ISA_ADD, isa_x(x), isa_x(x), isa_x(inputs[CACHE_ROWS]));
    builder_transfer(builder, &burst, (Address){inputs[CACHE_NEW_ROW], 0}, (Address){x, 0});
    builder_end(builder);
    builder_wait(builder, ISA_ENGINE_WRITE, 0);
    builder_release_x(builder, x);
    builder_hide_cycles(builder, burst.cycles);
}

void cache_write_copies(Builder *builder, const KernelCall *call) {
    const Operand *cache = &call->inputs[CACHE_ROWS];
    int inputs[CACHE_POSITION + 1];
    for (int input = 0; input <= CACHE_POSITION; input++)
        inputs[input] = operand_parameter(builder, &call->inputs[input],
                                          input == CACHE_ROWS ? USE_BOTH : USE_READS);
    int output = operand_parameter(builder, &call->output, USE_BOTH);
    int index = builder_take_x(builder);
    builder_operate(builder, ISA_LW, isa_x(index), isa_x(inputs[CACHE_POSITION]), ISA_NO_OPERAND);
    hold_within(builder, index, 0, cache->node->shape.extents[0] - 1);
    builder_add(builder, index, index, -call->box.origin[0]);
    write_row(builder, cache, inputs, index);

    builder_add(builder, index, index, 1);
    hold_within(builder, index, 0, cache->shape.extents[0]);
    Transfer rows = row_transfer(ISA_ENGINE_READ, cache);
    transfer_add_axis(&rows, cache->shape.extents[0], call->output.view.strides[0],
                      cache->view.strides[0]);
    builder_transfer_some(builder, &rows, index, (Address){output, 0},
                          (Address){inputs[CACHE_ROWS], 0});
    builder_wait(builder, ISA_ENGINE_READ, 0);
    builder_hide_cycles(builder, burst_of(builder_machine(builder), &rows).cycles / 2);
}
