/* What every Alu shares: working out constants, and choosing what to watch. */
#include "compiler/arithmetic/alu.h"

static Watch unless_blind(Watch watch) {
    return watch.node && (watch.limits.below || watch.limits.above) ? watch : UNWATCHED;
}

Watch subject_watch(Subject subject, double scale, int32_t low, int32_t high) {
    GpnpuLimits limits = {low, high, scale < 0 ? subject.above : subject.below,
                          scale < 0 ? subject.below : subject.above};
    return unless_blind((Watch){subject.node, limits, fabs(scale)});
}

Watch watch_within_reach(Watch watch, double least, double greatest) {
    watch.limits.below &= least < watch.limits.low;
    watch.limits.above &= greatest > watch.limits.high;
    return unless_blind(watch);
}

double saturation_sensitivity(const Node *node) {
    return fmax(node->sensitivity, node->integral || node->operation == OP_GATHER);
}

int table_entry_bytes(const Table *table) {
    return table->width * gpnpu_type_bytes(table->type);
}

int table_bytes(const Table *table) {
    return table->count * table_entry_bytes(table);
}

void table_pack(const Table *table, uint8_t *bytes) {
    for (ptrdiff_t index = 0; index < (ptrdiff_t)table->count * table->width; index++)
        isa_store_element(bytes + index * gpnpu_type_bytes(table->type), table->type,
                          table->words[index]);
}

Value alu_watched(Alu *alu, IsaOpcode opcode, Value a, Value b, int shift, Watch watch) {
    if (!b.id && (opcode >= ISA_VMOV || !a.id))
        return value_constant(isa_operate(opcode, a.constant, b.constant, shift, false));
    return alu->operate(alu, opcode, a, b, shift, watch);
}

Value alu_shifted(Alu *alu, IsaOpcode opcode, Value a, Value b, int shift) {
    return alu_watched(alu, opcode, a, b, shift, UNWATCHED);
}

Value alu_binary(Alu *alu, IsaOpcode opcode, Value a, Value b) {
    return alu_shifted(alu, opcode, a, b, 0);
}

Value alu_unary(Alu *alu, IsaOpcode opcode, Value b, int shift) {
    return alu_shifted(alu, opcode, (Value){0}, b, shift);
}

Value alu_with(Alu *alu, IsaOpcode opcode, Value a, int32_t constant) {
    return alu_shifted(alu, opcode, a, value_constant(constant), 0);
}

Value alu_select(Alu *alu, IsaOpcode test, Value left, Value right, Value if_true, Value if_false) {
    if (!left.id && !right.id)
        return isa_operate(test, left.constant, right.constant, 0, false) ? if_true : if_false;
    return alu->select(alu, test, left, right, if_true, if_false);
}

Value alu_requantise(Alu *alu, Value a, IsaRequantiser by, IsaRounding rounding, Watch watch) {
    if (!a.id)
        return value_constant(isa_requantise(a.constant, &by, rounding));
    return alu->requantise(alu, a, by, rounding, watch);
}
