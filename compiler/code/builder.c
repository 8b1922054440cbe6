/* Collects a kernel's items and hands out its registers and memory. */
#include "compiler/code/builder.h"

#include <inttypes.h>

enum {
    ADDI_BITS = 12,
    /* What dma.wait can encode. No queue is that deep, so waiting for less never costs a cycle. */
    MOST_UNFINISHED = 255,
};

Builder *builder_new(const GpnpuMachine *machine, unsigned tuning) {
    Builder *builder = g_new0(Builder, 1);
    builder->machine = machine;
    builder->tuning = tuning;
    builder->items = g_array_new(FALSE, FALSE, sizeof(Item));
    builder->constants = g_byte_array_new();
    builder->subregions = g_ptr_array_new_with_free_func(g_free);
    builder->watches = builder_watches_new();
    builder->sites = g_array_new(FALSE, FALSE, sizeof(BuilderSite));
    builder->mark_offsets = g_array_new(FALSE, TRUE, sizeof(uint32_t));
    g_array_set_size(builder->mark_offsets, 1);
    builder->taken_x = ((2U << BUILDER_PRIVATE) - 1) | (~0U << BUILDER_COUNTERS);
    return builder;
}

void builder_free(Builder *builder) {
    if (!builder)
        return;
    g_array_unref(builder->items);
    g_byte_array_unref(builder->constants);
    g_ptr_array_unref(builder->subregions);
    g_array_unref(builder->watches);
    g_array_unref(builder->sites);
    g_array_unref(builder->mark_offsets);
    g_clear_error(&builder->error);
    g_free(builder);
}

void builder_fail(Builder *builder, const char *format, ...) {
    if (builder->error)
        return;
    va_list arguments;
    va_start(arguments, format);
    builder->error = g_error_new_valist(GPNPU_ERROR, GPNPU_ERROR_CAPACITY, format, arguments);
    va_end(arguments);
}

bool builder_check(Builder *builder, GError **error) {
    if (!builder->error)
        return true;
    g_propagate_error(error, g_steal_pointer(&builder->error));
    return false;
}

static uint32_t register_mask(int first, int count) {
    return (uint32_t)(((UINT64_C(1) << count) - 1) << first);
}

static int take_registers(uint32_t *taken, int count) {
    for (int first = 0; first + count <= ISA_REGISTERS; first++) {
        if (!(*taken & register_mask(first, count))) {
            *taken |= register_mask(first, count);
            return first;
        }
    }
    return -1;
}

int builder_take_x(Builder *builder) {
    int number = take_registers(&builder->taken_x, 1);
    if (number >= 0)
        return number;
    builder_fail(builder, "needs more scalar registers than there are");
    return BUILDER_COUNTERS - 1;
}

int builder_take_v(Builder *builder, int count) {
    int first = take_registers(&builder->taken_v, count);
    if (first >= 0)
        return first;
    builder_fail(builder, "needs more than the %d registers of a PE", ISA_REGISTERS);
    return 0;
}

void builder_release_x(Builder *builder, int number) {
    builder->taken_x &= ~register_mask(number, 1);
}

int32_t builder_lrm(Builder *builder, int64_t bytes, const char *name) {
    int64_t offset = builder->lrm_bytes;
    int64_t end = offset + round_up(bytes, WORD_BYTES);
    if (end > builder->machine->lrm_size) {
        builder_fail(
            builder,
            "buffer '%s' of %" PRId64 " bytes overflows the LRM of %" PRId64 " bytes by %" PRId64,
            name, bytes, (int64_t)builder->machine->lrm_size, end - builder->machine->lrm_size);
        return 0;
    }
    builder->lrm_bytes = end;
    builder->peak_lrm_bytes = MAX(builder->peak_lrm_bytes, end);
    return (int32_t)offset;
}

int64_t builder_constant(Builder *builder, const void *data, int64_t bytes) {
    static const uint8_t padding[WORD_BYTES];
    int64_t address = builder->constants_address + builder->constants->len;
    g_byte_array_append(builder->constants, data, (guint)bytes);
    g_byte_array_append(builder->constants, padding, (guint)(round_up(bytes, WORD_BYTES) - bytes));
    return address;
}

int64_t builder_scratch(Builder *builder, int64_t bytes) {
    int64_t address = builder->scratch_address + builder->scratch_bytes;
    builder->scratch_bytes += round_up(bytes, WORD_BYTES);
    return address;
}

void builder_region(Builder *builder, const char *name) {
    int region = builder->region;
    if (name) {
        guint index = 0;
        if (!g_ptr_array_find_with_equal_func(builder->subregions, name, g_str_equal, &index)) {
            index = builder->subregions->len;
            g_ptr_array_add(builder->subregions, g_strdup(name));
        }
        region += 1 + (int)index;
    }
    builder_emit(builder, (IsaInstruction){.opcode = ISA_REGION, .immediate = region});
}

static void add_item(Builder *builder, Item item) {
    g_array_append_val(builder->items, item);
}

void builder_emit(Builder *builder, IsaInstruction instruction) {
    add_item(builder, (Item){.kind = ITEM_INSTRUCTION, .instruction = instruction});
}

void builder_emit_watched(Builder *builder, IsaInstruction instruction, Watch watch) {
    Item item = {.kind = ITEM_INSTRUCTION, .instruction = instruction};
    if (watch.node) {
        item.marks.watched = builder_mark(builder);
        builder_watch(builder, item.marks.watched, watch, NULL);
    }
    add_item(builder, item);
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

static IsaOperand scalar_holding(Builder *builder, int spare, int32_t value) {
    if (!value)
        return isa_x(0);
    builder_add(builder, spare, 0, value);
    return isa_x(spare);
}

void builder_bounds(Builder *builder, int32_t low, int32_t high) {
    IsaOperand least = scalar_holding(builder, BUILDER_SPARE, low);
    IsaOperand greatest = scalar_holding(builder, BUILDER_SPARE + 1, high);
    builder_operate(builder, ISA_VBOUNDS, ISA_NO_OPERAND, least, greatest);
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
