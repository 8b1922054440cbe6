/* Records a draft: one step for each operation, each making a new value. */
#include "compiler/kernels/draft_steps.h"

#include "isa/arithmetic.h"

Draft *draft_new(Builder *builder) {
    Draft *draft = g_new0(Draft, 1);
    draft->builder = builder;
    draft->first_item = builder->items->len;
    draft->steps = g_array_new(FALSE, FALSE, sizeof(DraftStep));
    draft->values = g_array_new(FALSE, TRUE, sizeof(ValueKind));
    g_array_set_size(draft->values, 1);
    return draft;
}

void draft_absorb_items(Draft *draft) {
    GArray *items = draft->builder->items;
    for (guint index = draft->first_item; index < items->len; index++) {
        DraftStep step = {.kind = STEP_ITEM, .item = g_array_index(items, Item, index)};
        g_array_append_val(draft->steps, step);
    }
    g_array_set_size(items, draft->first_item);
}

static bool opcode_commutes(IsaOpcode opcode) {
    return opcode == ISA_VADD || (opcode >= ISA_VAND && opcode <= ISA_VMAX) || opcode == ISA_VSEQ ||
           opcode == ISA_VMUL || opcode == ISA_VFMUL;
}

static Value new_value(Draft *draft, ValueKind kind) {
    g_array_append_val(draft->values, kind);
    return (Value){.id = (int)draft->values->len - 1};
}

static Value new_word(Draft *draft) {
    return new_value(draft, (ValueKind){.width = 1});
}

static Value record(Draft *draft, StepKind kind, IsaInstruction instruction, Value d, Value a,
                    Value b) {
    if (draft_value_kind(draft, a)->variable || draft_value_kind(draft, b)->variable)
        kind = STEP_PINNED;
    draft_absorb_items(draft);
    DraftStep step = {kind, {.kind = ITEM_INSTRUCTION, .instruction = instruction}, d, a, b, {0}};
    g_array_append_val(draft->steps, step);
    return d;
}

static IsaInstruction operation(IsaOpcode opcode, Value b, int shift) {
    return (IsaInstruction){
        .opcode = opcode, .b = isa_immediate(b.constant), .shift = (uint8_t)shift};
}

static Value in_register(Draft *draft, Value value) {
    if (value.id)
        return value;
    return record(draft, STEP_PURE, operation(ISA_VMOV, value, 0), new_word(draft), (Value){0},
                  value);
}

Value draft_shifted(Draft *draft, IsaOpcode opcode, Value a, Value b, int shift) {
    bool unary = opcode >= ISA_VMOV;
    if (!b.id && (unary || !a.id))
        return value_constant(isa_operate(opcode, a.constant, b.constant, shift, false));
    /* Only b can be an immediate or lie in LRM. A constant in a register costs nothing in a loop.
     */
    if (opcode_commutes(opcode)) {
        bool a_loaded = draft_value_kind(draft, a)->from_lrm;
        bool b_loaded = draft_value_kind(draft, b)->from_lrm;
        if (!b_loaded && (a_loaded || !a.id)) {
            Value first = a;
            a = b;
            b = first;
        }
    }
    a = unary ? (Value){0} : in_register(draft, a);
    return record(draft, STEP_PURE, operation(opcode, b, shift), new_word(draft), a, b);
}

Value draft_binary(Draft *draft, IsaOpcode opcode, Value a, Value b) {
    return draft_shifted(draft, opcode, a, b, 0);
}

Value draft_unary(Draft *draft, IsaOpcode opcode, Value b, int shift) {
    return draft_shifted(draft, opcode, (Value){0}, b, shift);
}

Value draft_with(Draft *draft, IsaOpcode opcode, Value a, int32_t constant) {
    return draft_shifted(draft, opcode, a, value_constant(constant), 0);
}

Value draft_select(Draft *draft, IsaOpcode test, Value left, Value right, Value if_true,
                   Value if_false) {
    if (!left.id && !right.id) {
        bool holds = isa_operate(test, left.constant, right.constant, 0, false);
        return holds ? if_true : if_false;
    }
    left = in_register(draft, left);
    if_true = in_register(draft, if_true);
    record(draft, STEP_PINNED, operation(test, right, 0), (Value){0}, left, right);
    return record(draft, STEP_PINNED, operation(ISA_VSEL, if_false, 0), new_word(draft), if_true,
                  if_false);
}

/* The machine has one pair of bounds. The first to ask for them keeps them for the whole draft. */
static bool claim_bounds(Draft *draft, int32_t low, int32_t high) {
    if (!draft->has_bounds) {
        draft->has_bounds = true;
        draft->low = low;
        draft->high = high;
    }
    return draft->low == low && draft->high == high;
}

Value draft_requantise(Draft *draft, Value a, IsaRequantiser by, int32_t low, int32_t high) {
    if (!a.id)
        return value_constant(isa_requantise(a.constant, &by, (IsaRounding){low, high, false}));
    Value words = new_value(draft, (ValueKind){.width = REQUANTISER_WORDS});
    record(draft, STEP_REQUANTISER, (IsaInstruction){0}, words, (Value){0}, (Value){0});
    g_array_index(draft->steps, DraftStep, draft->steps->len - 1).words = by;

    bool unbounded = low == INT32_MIN && high == INT32_MAX;
    bool clamps = !unbounded && claim_bounds(draft, low, high);
    Value result = record(draft, STEP_PURE, operation(clamps ? ISA_VRQ : ISA_VRQ_WIDE, words, 0),
                          new_word(draft), a, words);
    if (clamps || unbounded)
        return result;
    return draft_with(draft, ISA_VMIN, draft_with(draft, ISA_VMAX, result, low), high);
}

Value draft_neighbour(Draft *draft, IsaOpcode direction, Value a) {
    a = in_register(draft, a);
    return record(draft, STEP_PURE, (IsaInstruction){.opcode = direction}, new_word(draft), a,
                  (Value){0});
}

Value draft_read(Draft *draft, IsaOperand source) {
    bool from_lrm = source.kind == ISA_LRM;
    IsaInstruction read = {
        .opcode = from_lrm ? ISA_VLOAD : ISA_VMOV, .b = source, .count = from_lrm};
    Value value = new_value(draft, (ValueKind){.width = 1, .from_lrm = from_lrm});
    return record(draft, STEP_PINNED, read, value, (Value){0}, (Value){0});
}

Value draft_look_up(Draft *draft, IsaOperand source, Value offset_bytes, int count) {
    source.per_pe = true;
    offset_bytes = in_register(draft, offset_bytes);
    return record(draft, STEP_PINNED,
                  (IsaInstruction){.opcode = ISA_VLOAD, .b = source, .count = count},
                  new_value(draft, (ValueKind){.width = count}), offset_bytes, (Value){0});
}

void draft_write(Draft *draft, IsaOperand target, Value value) {
    value = in_register(draft, value);
    record(draft, STEP_PINNED, (IsaInstruction){.opcode = ISA_VSTORE, .d = target, .count = 1},
           (Value){0}, value, (Value){0});
}

static Value new_variable(Draft *draft) {
    return new_value(draft, (ValueKind){.width = 1, .variable = true});
}

Value draft_variable(Draft *draft, Value initial) {
    Value variable = new_variable(draft);
    draft_assign(draft, variable, initial);
    return variable;
}

void draft_assign(Draft *draft, Value variable, Value value) {
    record(draft, STEP_PINNED, operation(ISA_VMOV, value, 0), variable, (Value){0}, value);
}

void draft_update(Draft *draft, Value variable, IsaOpcode opcode, Value b) {
    record(draft, STEP_PINNED, operation(opcode, b, 0), variable, variable, b);
}

static Value multiply_run(Draft *draft, IsaOpcode opcode, Value sum, IsaOperand lrm,
                          GpnpuType bus_type, int count) {
    IsaInstruction mac = {.opcode = opcode, .a = lrm, .b = isa_bus(bus_type), .count = count};
    return record(draft, STEP_PINNED, mac, sum, (Value){0}, (Value){0});
}

Value draft_dot(Draft *draft, IsaOperand lrm, GpnpuType bus_type, int count) {
    return multiply_run(draft, ISA_VDOT, new_variable(draft), lrm, bus_type, count);
}

void draft_mac(Draft *draft, Value sum, IsaOperand lrm, GpnpuType bus_type, int count) {
    multiply_run(draft, ISA_VMAC, sum, lrm, bus_type, count);
}

static void broadcast_elements(Builder *builder, int pointer, GpnpuType type, int64_t count) {
    if (!count)
        return;
    builder_loop(builder, count);
    builder_operate(builder, ISA_VMOV, isa_lrm_advancing(type, pointer, gpnpu_type_bytes(type)),
                    ISA_NO_OPERAND, isa_bus(type));
    builder_end(builder);
}

void broadcast_to_lrm(Builder *builder, int32_t lrm_offset, int64_t address, int64_t bytes) {
    int pointer = builder_take_x(builder);
    builder_seek(builder, 0, address);
    builder_add(builder, pointer, 0, lrm_offset);
    int64_t words = bytes / WORD_BYTES, odd_bytes = bytes % WORD_BYTES;
    broadcast_elements(builder, pointer, GPNPU_I32, words);
    broadcast_elements(builder, pointer, GPNPU_I8, odd_bytes);
    builder_release_x(builder, pointer);
    builder->predicted_cycles += builder->machine->bus_restart_cycles + words + odd_bytes;
}
