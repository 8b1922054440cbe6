/* Collects a body's steps, and hands out its scalar registers. */
#include "compiler/codegen/reorder.h"
#include "compiler/codegen/steps.h"

enum {
    ADDI_BITS = 12,
    /* What dma.wait can encode. No queue is that deep, so waiting for less never costs a cycle. */
    MOST_UNFINISHED = 255,
};

Builder *builder_new(const GpnpuMachine *machine, const char *name) {
    Builder *builder = g_new(Builder, 1);
    *builder = (Builder){.alu = builder_alu_functions(),
                         .machine = machine,
                         .body = body_new(name),
                         .steps = g_array_new(FALSE, FALSE, sizeof(Step)),
                         .values = g_array_new(FALSE, TRUE, sizeof(ValueKind)),
                         .taken_x = BUILDER_RESERVED,
                         .ever_taken_x = BUILDER_RESERVED,
                         .open_sites = g_array_new(FALSE, FALSE, sizeof(OpenSite))};
    g_array_set_size(builder->values, 1);
    return builder;
}

void builder_free(Builder *builder) {
    if (!builder)
        return;
    body_free(builder->body);
    g_array_unref(builder->steps);
    g_array_unref(builder->values);
    g_array_unref(builder->open_sites);
    g_clear_error(&builder->error);
    g_free(builder);
}

const GpnpuMachine *builder_machine(const Builder *builder) {
    return builder->machine;
}

void builder_fail(Builder *builder, const char *format, ...) {
    if (builder->error)
        return;
    va_list arguments;
    va_start(arguments, format);
    builder->error = g_error_new_valist(GPNPU_ERROR, GPNPU_ERROR_CAPACITY, format, arguments);
    va_end(arguments);
}

Body *builder_finish(Builder *builder, bool reorders, GError **error) {
    if (!builder->error && !registers_allocate(builder))
        builder_fail(builder, "keeps more values at once than the %d registers of a PE",
                     ISA_REGISTERS);
    if (builder->error) {
        g_propagate_error(error, g_steal_pointer(&builder->error));
        return NULL;
    }
    increments_fold(builder->body->items);
    if (reorders)
        reorder_items(builder->machine, builder->body->items);
    return g_steal_pointer(&builder->body);
}

static int take_x(Builder *builder, uint32_t unavailable) {
    if (unavailable == UINT32_MAX) {
        builder_fail(builder, "needs more scalar registers than there are");
        return BUILDER_COUNTERS - 1;
    }
    int number = g_bit_nth_lsf(~unavailable, -1);
    builder->taken_x |= 1U << number;
    builder->ever_taken_x |= 1U << number;
    return number;
}

int builder_take_x(Builder *builder) {
    return take_x(builder, builder->taken_x);
}

int builder_take_lasting_x(Builder *builder) {
    return take_x(builder, builder->ever_taken_x);
}

void builder_release_x(Builder *builder, int number) {
    builder->taken_x &= ~(1U << number);
}

int builder_parameter(Builder *builder, Use use, int64_t low, int64_t end) {
    Body *body = builder->body;
    int number = builder_take_lasting_x(builder);
    if (!builder->error)
        body->parameters[body->parameter_count++] = (Parameter){number, use, low, end};
    return number;
}

void builder_hide_cycles(Builder *builder, int64_t cycles) {
    builder->body->hidden_cycles += cycles;
}

static void add_item(Builder *builder, Item item) {
    g_array_append_vals(builder->steps, &(Step){.kind = STEP_ITEM, .item = item}, 1);
}

void builder_emit(Builder *builder, IsaInstruction instruction) {
    add_item(builder, (Item){.kind = ITEM_INSTRUCTION, .instruction = instruction});
}

void builder_operate(Builder *builder, IsaOpcode opcode, IsaOperand d, IsaOperand a, IsaOperand b) {
    builder_emit(builder, (IsaInstruction){.opcode = opcode, .d = d, .a = a, .b = b});
}

IsaInstruction instruction_adding(int target, int source, int32_t value) {
    return (IsaInstruction){
        .opcode = ISA_ADDI, .d = isa_x(target), .a = isa_x(source), .immediate = value};
}

int instructions_for_constant(int target, int32_t value, IsaInstruction instructions[2]) {
    uint32_t upper = ((uint32_t)value + (1U << (ADDI_BITS - 1))) >> ADDI_BITS << ADDI_BITS;
    int32_t lower = (int32_t)((uint32_t)value - upper);
    int count = 0;
    if (upper)
        instructions[count++] =
            (IsaInstruction){.opcode = ISA_LUI, .d = isa_x(target), .immediate = (int32_t)upper};
    if (lower || !upper)
        instructions[count++] = instruction_adding(target, upper ? target : 0, lower);
    return count;
}

void builder_add(Builder *builder, int target, int source, int64_t value) {
    if (value >= -(1 << (ADDI_BITS - 1)) && value < 1 << (ADDI_BITS - 1)) {
        if (value || target != source)
            builder_emit(builder, instruction_adding(target, source, (int32_t)value));
        return;
    }
    int holder = source ? BUILDER_PRIVATE : target;
    IsaInstruction instructions[2];
    int count = instructions_for_constant(holder, (int32_t)value, instructions);
    for (int index = 0; index < count; index++)
        builder_emit(builder, instructions[index]);
    if (source)
        builder_operate(builder, ISA_ADD, isa_x(target), isa_x(source), isa_x(holder));
}

void builder_seek(Builder *builder, int base, int64_t offset) {
    builder_emit(
        builder,
        (IsaInstruction){.opcode = ISA_BUS_SEEK, .a = isa_x(base), .immediate = (int32_t)offset});
}

void builder_enter_region(Builder *builder, int region) {
    builder_emit(builder, (IsaInstruction){.opcode = ISA_REGION, .immediate = region});
}

int builder_label(Builder *builder) {
    int mark = ++builder->body->mark_count;
    add_item(builder, (Item){.kind = ITEM_LABEL, .marks.watched = mark});
    return mark;
}

void builder_wait(Builder *builder, IsaEngine engine, int unfinished) {
    builder_emit(builder, (IsaInstruction){.opcode = ISA_DMA_WAIT,
                                           .count = (int32_t)engine,
                                           .immediate = MIN(unfinished, MOST_UNFINISHED)});
}

void builder_loop(Builder *builder, int64_t count) {
    add_item(builder, (Item){.kind = ITEM_LOOP, .number = count});
}

void builder_skip_if(Builder *builder, IsaOpcode branch, int a, int b) {
    add_item(builder, (Item){.kind = ITEM_SKIP,
                             .instruction = {.opcode = branch, .a = isa_x(a), .b = isa_x(b)}});
}

int builder_routine(Builder *builder) {
    add_item(builder, (Item){.kind = ITEM_ROUTINE, .number = builder->routine_count});
    return builder->routine_count++;
}

void builder_end(Builder *builder) {
    add_item(builder, (Item){.kind = ITEM_END});
}

void builder_call(Builder *builder, int routine) {
    add_item(builder, (Item){.kind = ITEM_CALL, .number = routine});
}

static Marks marks_after(Marks marks, int count) {
    return (Marks){marks.watched ? marks.watched + count : 0,
                   marks.result ? marks.result + count : 0};
}

void builder_inline(Builder *builder, const Body *body, int region) {
    for (guint index = 0; index < body->items->len; index++) {
        Item item = g_array_index(body->items, Item, index);
        item.marks = marks_after(item.marks, builder->body->mark_count);
        add_item(builder, item);
    }
    for (guint index = 0; index < body->sites->len; index++) {
        Site site = g_array_index(body->sites, Site, index);
        site.marks = marks_after(site.marks, builder->body->mark_count);
        site.region = region;
        sites_add(builder->body->sites, site);
    }
    builder->body->mark_count += body->mark_count;
}

IsaOperand cursor_at(const Cursor *cursor, GpnpuType type, int64_t offset_bytes) {
    return isa_lrm(type, cursor->pointer, (int32_t)(offset_bytes + cursor->lag_bytes));
}

void cursor_catch_up(Builder *builder, Cursor *cursor) {
    builder_add(builder, cursor->pointer, cursor->pointer, cursor->lag_bytes);
    cursor->lag_bytes = 0;
}
