/* Records array code: one step for each operation, each making a new value. */
#include "compiler/codegen/steps.h"

static bool opcode_commutes(IsaOpcode opcode) {
    return opcode == ISA_VADD || (opcode >= ISA_VAND && opcode <= ISA_VMAX) || opcode == ISA_VSEQ ||
           opcode == ISA_VMUL || opcode == ISA_VFMUL;
}

static Value new_value(Builder *builder, ValueKind kind) {
    g_array_append_val(builder->values, kind);
    return (Value){.id = (int)builder->values->len - 1};
}

static Value new_word(Builder *builder) {
    return new_value(builder, (ValueKind){.width = 1});
}

static Value record(Builder *builder, StepKind kind, IsaInstruction instruction, Value d, Value a,
                    Value b) {
    if (value_kind(builder, a)->variable || value_kind(builder, b)->variable)
        kind = STEP_PINNED;
    Step step = {kind, {.kind = ITEM_INSTRUCTION, .instruction = instruction}, d, a, b, {0}, 0};
    g_array_append_val(builder->steps, step);
    return d;
}

static IsaInstruction operation(IsaOpcode opcode, Value b, int shift) {
    return (IsaInstruction){
        .opcode = opcode, .b = isa_immediate(b.constant), .shift = (uint8_t)shift};
}

static Value in_register(Builder *builder, Value value) {
    if (value.id)
        return value;
    return record(builder, STEP_PURE, operation(ISA_VMOV, value, 0), new_word(builder), (Value){0},
                  value);
}

static Step *latest_step(const Builder *builder) {
    return &g_array_index(builder->steps, Step, builder->steps->len - 1);
}

/* A watched step must run once for each element, so it is neither hoisted nor merged. */
void builder_watch_entries(Builder *builder, Watch watch, GArray *entries) {
    if (!watch.node)
        return;
    Step *step = latest_step(builder);
    step->kind = STEP_PINNED;
    if (!step->item.marks.watched)
        step->item.marks.watched = ++builder->body->mark_count;
    if (builder->repeats)
        g_array_append_vals(builder->open_sites, &(OpenSite){builder->body->sites->len, step->d.id},
                            1);
    sites_add(builder->body->sites, (Site){watch,
                                           entries,
                                           {.watched = step->item.marks.watched},
                                           .sharing_pes = builder->sharing_pes});
}

static Value operate(Alu *alu, IsaOpcode opcode, Value a, Value b, int shift, Watch watch) {
    Builder *builder = (Builder *)alu;
    /* Only b can be an immediate or lie in LRM. A constant in a register costs nothing in a loop.
     */
    if (opcode_commutes(opcode)) {
        bool a_loaded = value_kind(builder, a)->from_lrm;
        bool b_loaded = value_kind(builder, b)->from_lrm;
        if (!b_loaded && (a_loaded || !a.id)) {
            Value first = a;
            a = b;
            b = first;
        }
    }
    a = opcode >= ISA_VMOV ? (Value){0} : in_register(builder, a);
    Value result = record(builder, STEP_PURE, operation(opcode, b, shift), new_word(builder), a, b);
    builder_watch_entries(builder, watch, NULL);
    return result;
}

static Value select_words(Alu *alu, IsaOpcode test, Value left, Value right, Value if_true,
                          Value if_false) {
    Builder *builder = (Builder *)alu;
    left = in_register(builder, left);
    if_true = in_register(builder, if_true);
    record(builder, STEP_PINNED, operation(test, right, 0), (Value){0}, left, right);
    return record(builder, STEP_PINNED, operation(ISA_VSEL, if_false, 0), new_word(builder),
                  if_true, if_false);
}

/* Returns their number, or 0 where the machine's one pair is not to be had. */
static int claim_bounds(Builder *builder, int32_t low, int32_t high) {
    int index = 0;
    while (index < builder->bounds_count &&
           (builder->bounds[index].limits[0] != low || builder->bounds[index].limits[1] != high))
        index++;
    if (index == BUILDER_MAX_BOUNDS ||
        (builder->claimed_bounds && builder->claimed_bounds != index + 1))
        return 0;
    if (index == builder->bounds_count) {
        Bounds *bounds = &builder->bounds[builder->bounds_count++];
        *bounds = (Bounds){{low, high}, {0}};
        for (int end = 0; end < 2; end++)
            bounds->registers[end] = bounds->limits[end] ? builder_take_lasting_x(builder) : 0;
    }
    return builder->claimed_bounds = index + 1;
}

void builder_release_bounds(Builder *builder) {
    builder->claimed_bounds = 0;
}

Value builder_requantise(Builder *builder, Value a, const Value *by, IsaRounding rounding,
                         Watch watch, const IsaOperand *target) {
    static const IsaOpcode opcodes[2][2] = {{ISA_VRQ_WIDE, ISA_VRQ_WIDE_EVEN},
                                            {ISA_VRQ, ISA_VRQ_EVEN}};
    bool unbounded = rounding.low == INT32_MIN && rounding.high == INT32_MAX;
    int bounds = unbounded ? 0 : claim_bounds(builder, rounding.low, rounding.high);
    bool is_whole = bounds || unbounded, writes = is_whole && target;
    IsaInstruction instruction = {.opcode = opcodes[bounds > 0][rounding.to_even],
                                  .d = writes ? *target : ISA_NO_OPERAND,
                                  .b = by ? ISA_NO_OPERAND : isa_bus(GPNPU_I32)};
    Value result = record(builder, by && !writes ? STEP_PURE : STEP_PINNED, instruction,
                          writes ? (Value){0} : new_word(builder), a, by ? *by : (Value){0});
    latest_step(builder)->bounds = bounds;
    builder_watch_entries(builder, watch, NULL);
    if (is_whole)
        return result;
    result = alu_with(&builder->alu, ISA_VMAX, result, rounding.low);
    result = alu_with(&builder->alu, ISA_VMIN, result, rounding.high);
    if (target)
        builder_write(builder, *target, result);
    return result;
}

static Value requantise_by(Alu *alu, Value a, Value by, IsaRounding rounding, Watch watch) {
    Builder *builder = (Builder *)alu;
    return builder_requantise(builder, in_register(builder, a), &by, rounding, watch, NULL);
}

static Value requantise(Alu *alu, Value a, IsaRequantiser by, IsaRounding rounding, Watch watch) {
    Builder *builder = (Builder *)alu;
    Value words = new_value(builder, (ValueKind){.width = REQUANTISER_WORDS});
    record(builder, STEP_REQUANTISER, (IsaInstruction){0}, words, (Value){0}, (Value){0});
    latest_step(builder)->words = by;
    return requantise_by(alu, a, words, rounding, watch);
}

static Value look_up_on_bus(Builder *builder, const Table *table, int64_t start, Value offset) {
    Value ahead = builder_variable(builder, offset);
    Value entry = builder_registers(builder, table->width);
    for (int part = 0; part < table->width; part++)
        builder_assign(builder, value_part(entry, part), value_constant(0));
    builder_seek(builder, builder->tables.pointer, start);
    builder_loop(builder, table->count);
    Value is_own =
        alu_with(&builder->alu, ISA_VSEQ, ahead, table->first * table_entry_bytes(table));
    for (int part = 0; part < table->width; part++) {
        Value element = builder_read(builder, isa_bus(table->type));
        builder_update(builder, value_part(entry, part), ISA_VADD,
                       alu_binary(&builder->alu, ISA_VMUL, is_own, element));
    }
    builder_update(builder, ahead, ISA_VADD, value_constant(-table_entry_bytes(table)));
    builder_end(builder);
    return entry;
}

static Value look_up(Alu *alu, const Table *table, Value offset_bytes) {
    Builder *builder = (Builder *)alu;
    const TablePlace *place = &builder->tables;
    int64_t start = 0;
    for (int index = 0; place->tables[index] != table; index++)
        start += table_bytes(place->tables[index]);
    if (!place->in_lrm)
        return look_up_on_bus(builder, table, start, offset_bytes);
    int32_t zero = (int32_t)start - table->first * table_entry_bytes(table);
    return builder_look_up(builder, isa_lrm(table->type, place->pointer, zero), offset_bytes,
                           table->width);
}

Alu builder_alu_functions(void) {
    return (Alu){operate, select_words, requantise, requantise_by, look_up, {0}};
}

Alu *builder_alu(Builder *builder) {
    return &builder->alu;
}

void builder_expect_repeats(Builder *builder) {
    builder->repeats = true;
}

void builder_share_values(Builder *builder, int pes) {
    builder->sharing_pes = pes;
}

int64_t tables_bytes(const TablePlace *place) {
    int64_t bytes = 0;
    for (int index = 0; index < place->count; index++)
        bytes += table_bytes(place->tables[index]);
    return bytes;
}

void builder_use_tables(Builder *builder, const TablePlace *place) {
    builder->tables = *place;
    if (place->count > 0)
        builder->tables.pointer = builder_parameter(builder, USE_READS, 0, tables_bytes(place));
}

Value builder_pe_number(Builder *builder) {
    return record(builder, STEP_PURE, (IsaInstruction){.opcode = ISA_VID}, new_word(builder),
                  (Value){0}, (Value){0});
}

Value builder_neighbour(Builder *builder, IsaOpcode direction, Value a) {
    a = in_register(builder, a);
    return record(builder, STEP_PURE, (IsaInstruction){.opcode = direction}, new_word(builder), a,
                  (Value){0});
}

Value builder_read(Builder *builder, IsaOperand source) {
    bool from_lrm = source.kind == ISA_LRM;
    IsaInstruction read = {
        .opcode = from_lrm ? ISA_VLOAD : ISA_VMOV, .b = source, .count = from_lrm};
    Value value = new_value(builder, (ValueKind){.width = 1, .from_lrm = from_lrm});
    return record(builder, STEP_PINNED, read, value, (Value){0}, (Value){0});
}

Value builder_look_up(Builder *builder, IsaOperand source, Value offset_bytes, int count) {
    source.per_pe = true;
    offset_bytes = in_register(builder, offset_bytes);
    return record(builder, STEP_PINNED,
                  (IsaInstruction){.opcode = ISA_VLOAD, .b = source, .count = count},
                  new_value(builder, (ValueKind){.width = count}), offset_bytes, (Value){0});
}

/* Interleaved elements are computed, and then written, in order. So the watched values that belong
 * to a result are those up to it that no earlier write has taken. */
static void close_sites(Builder *builder, Value result) {
    guint closed = 0;
    for (; closed < builder->open_sites->len; closed++) {
        const OpenSite *open = &g_array_index(builder->open_sites, OpenSite, closed);
        if (open->value > result.id && !value_kind(builder, result)->variable)
            break;
        Marks *marks = &latest_step(builder)->item.marks;
        marks->result = marks->result ? marks->result : ++builder->body->mark_count;
        g_array_index(builder->body->sites, Site, open->site).marks.result = marks->result;
    }
    g_array_remove_range(builder->open_sites, 0, closed);
}

void builder_write(Builder *builder, IsaOperand target, Value value) {
    value = in_register(builder, value);
    record(builder, STEP_PINNED, (IsaInstruction){.opcode = ISA_VSTORE, .d = target, .count = 1},
           (Value){0}, value, (Value){0});
    close_sites(builder, value);
}

Value builder_registers(Builder *builder, int width) {
    return new_value(builder, (ValueKind){.width = width, .variable = true});
}

Value builder_variable(Builder *builder, Value initial) {
    Value variable = builder_registers(builder, 1);
    builder_assign(builder, variable, initial);
    return variable;
}

void builder_assign(Builder *builder, Value variable, Value value) {
    record(builder, STEP_PINNED, operation(ISA_VMOV, value, 0), variable, (Value){0}, value);
}

void builder_update(Builder *builder, Value variable, IsaOpcode opcode, Value b) {
    record(builder, STEP_PINNED, operation(opcode, b, 0), variable, variable, b);
}

void builder_load(Builder *builder, Value variable, IsaOperand source, int count) {
    for (int done = 0; done < count; done += WIDEST_ACCESS_WORDS) {
        IsaInstruction load = {
            .opcode = ISA_VLOAD, .b = source, .count = MIN(count - done, WIDEST_ACCESS_WORDS)};
        load.b.value += done * WORD_BYTES;
        record(builder, STEP_PINNED, load, value_part(variable, variable.part + done), (Value){0},
               (Value){0});
    }
}

Value builder_dot(Builder *builder, Value sum, IsaOperand lrm, Factor factor, int count) {
    IsaInstruction mac = {.opcode = sum.id ? ISA_VMAC : ISA_VDOT,
                          .a = lrm,
                          .b = isa_bus(factor.type),
                          .count = count};
    return record(builder, STEP_PINNED, mac, sum.id ? sum : builder_registers(builder, 1),
                  (Value){0}, factor.registers);
}
