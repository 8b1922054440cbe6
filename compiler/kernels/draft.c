/* Records a draft: one step for each operation, each making a new value. */
#include "compiler/kernels/draft_steps.h"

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

static DraftStep *latest_step(const Draft *draft) {
    return &g_array_index(draft->steps, DraftStep, draft->steps->len - 1);
}

/* A watched step must run once for each element, so it is neither hoisted nor merged. */
void draft_watch_entries(Draft *draft, Watch watch, GArray *entries) {
    if (!watch.node)
        return;
    DraftStep *step = latest_step(draft);
    step->kind = STEP_PINNED;
    if (!step->item.marks.watched)
        step->item.marks.watched = builder_mark(draft->builder);
    OpenSite open = {builder_watch(draft->builder, step->item.marks.watched, watch, entries),
                     step->d.id};
    if (draft->repeats)
        g_array_append_val(draft->open_sites, open);
}

static Value operate(Alu *alu, IsaOpcode opcode, Value a, Value b, int shift, Watch watch) {
    Draft *draft = (Draft *)alu;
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
    a = opcode >= ISA_VMOV ? (Value){0} : in_register(draft, a);
    Value result = record(draft, STEP_PURE, operation(opcode, b, shift), new_word(draft), a, b);
    draft_watch_entries(draft, watch, NULL);
    return result;
}

static Value select_words(Alu *alu, IsaOpcode test, Value left, Value right, Value if_true,
                          Value if_false) {
    Draft *draft = (Draft *)alu;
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

static Value requantise_by(Alu *alu, Value a, Value words, IsaRounding rounding, Watch watch) {
    Draft *draft = (Draft *)alu;
    bool unbounded = rounding.low == INT32_MIN && rounding.high == INT32_MAX;
    bool clamps = !unbounded && claim_bounds(draft, rounding.low, rounding.high);
    static const IsaOpcode opcodes[2][2] = {{ISA_VRQ_WIDE, ISA_VRQ_WIDE_EVEN},
                                            {ISA_VRQ, ISA_VRQ_EVEN}};
    Value result = record(draft, STEP_PURE, operation(opcodes[clamps][rounding.to_even], words, 0),
                          new_word(draft), a, words);
    draft_watch_entries(draft, watch, NULL);
    if (clamps || unbounded)
        return result;
    return alu_with(alu, ISA_VMIN, alu_with(alu, ISA_VMAX, result, rounding.low), rounding.high);
}

static Value requantise(Alu *alu, Value a, IsaRequantiser by, IsaRounding rounding, Watch watch) {
    Draft *draft = (Draft *)alu;
    Value words = new_value(draft, (ValueKind){.width = REQUANTISER_WORDS});
    record(draft, STEP_REQUANTISER, (IsaInstruction){0}, words, (Value){0}, (Value){0});
    latest_step(draft)->words = by;
    return requantise_by(alu, a, words, rounding, watch);
}

static Value look_up_on_bus(Draft *draft, const Table *table, int64_t address, Value offset) {
    Value ahead = draft_variable(draft, offset);
    Value entry = new_value(draft, (ValueKind){.width = table->width, .variable = true});
    for (int part = 0; part < table->width; part++)
        draft_assign(draft, value_part(entry, part), value_constant(0));
    builder_seek(draft->builder, 0, address);
    builder_loop(draft->builder, table->count);
    Value is_own = alu_with(&draft->alu, ISA_VSEQ, ahead, table->first * table_entry_bytes(table));
    for (int part = 0; part < table->width; part++) {
        Value element = draft_read(draft, isa_bus(table->type));
        draft_update(draft, value_part(entry, part), ISA_VADD,
                     alu_binary(&draft->alu, ISA_VMUL, is_own, element));
    }
    draft_update(draft, ahead, ISA_VADD, value_constant(-table_entry_bytes(table)));
    builder_end(draft->builder);
    return entry;
}

static Value look_up(Alu *alu, const Table *table, Value offset_bytes) {
    Draft *draft = (Draft *)alu;
    int64_t address = draft->place.address;
    for (int index = 0; draft->place.tables[index] != table; index++)
        address += table_bytes(draft->place.tables[index]);
    if (!draft->place.in_lrm)
        return look_up_on_bus(draft, table, address, offset_bytes);
    int32_t zero = (int32_t)address - table->first * table_entry_bytes(table);
    return draft_look_up(draft, isa_lrm(table->type, 0, zero), offset_bytes, table->width);
}

Draft *draft_new(Builder *builder) {
    Draft *draft = g_new0(Draft, 1);
    draft->alu = (Alu){operate, select_words, requantise, requantise_by, look_up, {0}};
    draft->open_sites = g_array_new(FALSE, FALSE, sizeof(OpenSite));
    draft->builder = builder;
    draft->first_item = builder->items->len;
    draft->steps = g_array_new(FALSE, FALSE, sizeof(DraftStep));
    draft->values = g_array_new(FALSE, TRUE, sizeof(ValueKind));
    g_array_set_size(draft->values, 1);
    return draft;
}

Alu *draft_alu(Draft *draft) {
    return &draft->alu;
}

void draft_expect_repeats(Draft *draft) {
    draft->repeats = true;
}

int64_t tables_bytes(const TablePlace *place) {
    int64_t bytes = 0;
    for (int index = 0; index < place->count; index++)
        bytes += table_bytes(place->tables[index]);
    return bytes;
}

void tables_load(Builder *builder, TablePlace *place) {
    uint8_t packed[CURVE_MOST_BYTES];
    int64_t bytes = 0;
    for (int index = 0; index < place->count; bytes += table_bytes(place->tables[index++]))
        table_pack(place->tables[index], packed + bytes);
    place->address = builder_constant(builder, packed, bytes);
    if (!place->in_lrm)
        return;
    int32_t offset = builder_lrm(builder, bytes, "function table");
    broadcast_to_lrm(builder, offset, place->address, bytes);
    place->address = offset;
}

void draft_use_tables(Draft *draft, TablePlace place) {
    draft->place = place;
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

/* Interleaved elements are computed, and then written, in order. So the watched values that belong
 * to a result are those up to it that no earlier write has taken. */
static void close_sites(Draft *draft, Value result) {
    guint closed = 0;
    for (; closed < draft->open_sites->len; closed++) {
        const OpenSite *open = &g_array_index(draft->open_sites, OpenSite, closed);
        if (open->value > result.id && !draft_value_kind(draft, result)->variable)
            break;
        Marks *marks = &latest_step(draft)->item.marks;
        marks->result = marks->result ? marks->result : builder_mark(draft->builder);
        g_array_index(draft->builder->sites, BuilderSite, open->site).marks.result = marks->result;
    }
    g_array_remove_range(draft->open_sites, 0, closed);
}

void draft_write(Draft *draft, IsaOperand target, Value value) {
    value = in_register(draft, value);
    record(draft, STEP_PINNED, (IsaInstruction){.opcode = ISA_VSTORE, .d = target, .count = 1},
           (Value){0}, value, (Value){0});
    close_sites(draft, value);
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
