/* A word crosses a link only from register to register, so runs go four words at a time: a load,
 * four moves and a store. The moves are predicated, and a PE at the image's edge so keeps the
 * padding that its registers began with. */
#include "compiler/codegen/halo.h"

#include "compiler/codegen/values.h"
#include "isa/integer.h"

/* Registers of the PEs. */
enum { OWN = 0, TAKEN = WIDEST_ACCESS_WORDS, PLACE = 2 * WIDEST_ACCESS_WORDS, LIMIT };

enum { FRACTION_ONE = 1 << 16 };

/* Sets the predicate of the PEs that have a neighbour within the image. A PE's column is the
 * fraction of its number over the columns, which takes no division. */
static void select_inner_pes(Builder *builder, const Shift *shift) {
    int64_t columns = builder_machine(builder)->pe_cols, unit = columns;
    builder_operate(builder, ISA_VID, isa_v(PLACE), ISA_NO_OPERAND, ISA_NO_OPERAND);
    if (shift->direction == ISA_VEAST || shift->direction == ISA_VWEST) {
        builder_operate(builder, ISA_VMUL, isa_v(PLACE), isa_v(PLACE),
                        isa_immediate((int32_t)divide_up(FRACTION_ONE, columns)));
        unit = FRACTION_ONE / columns;
    }
    for (int word = 0; word < MIN(shift->run_bytes / WORD_BYTES, WIDEST_ACCESS_WORDS); word++)
        builder_operate(builder, ISA_VMOV, isa_v(TAKEN + word), ISA_NO_OPERAND,
                        isa_immediate((int32_t)shift->pattern));
    if (shift->direction == ISA_VEAST || shift->direction == ISA_VWEST)
        builder_operate(builder, ISA_VAND, isa_v(PLACE), isa_v(PLACE),
                        isa_immediate(FRACTION_ONE - 1));
    if (shift->direction == ISA_VSOUTH || shift->direction == ISA_VEAST) {
        builder_operate(builder, ISA_VPLT, ISA_NO_OPERAND, isa_v(PLACE),
                        isa_immediate((int32_t)((shift->pes - 1) * unit)));
        return;
    }
    builder_operate(builder, ISA_VMOV, isa_v(LIMIT), ISA_NO_OPERAND,
                    isa_immediate((int32_t)unit - 1));
    builder_operate(builder, ISA_VPLT, ISA_NO_OPERAND, isa_v(LIMIT), isa_v(PLACE));
}

static void move_words(Builder *builder, const Shift *shift, int words, int64_t step_bytes) {
    IsaOperand source = isa_lrm_advancing(GPNPU_I32, BUILDER_SPARE, (int32_t)step_bytes);
    IsaOperand target =
        isa_lrm(GPNPU_I32, BUILDER_SPARE, (int32_t)(shift->distance_bytes - step_bytes));
    builder_emit(builder, (IsaInstruction){
                              .opcode = ISA_VLOAD, .d = isa_v(OWN), .b = source, .count = words});
    for (int word = 0; word < words; word++)
        builder_emit(builder, (IsaInstruction){.opcode = (IsaOpcode)shift->direction,
                                               .d = isa_v(TAKEN + word),
                                               .a = isa_v(OWN + word),
                                               .predicated = true});
    builder_emit(
        builder,
        (IsaInstruction){.opcode = ISA_VSTORE, .d = target, .a = isa_v(TAKEN), .count = words});
}

void halo_emit(Builder *builder, const Shift *shift, Address source) {
    const int64_t widest_bytes = WIDEST_ACCESS_WORDS * (int64_t)WORD_BYTES;
    int64_t whole = (shift->run_bytes - 1) / widest_bytes;
    select_inner_pes(builder, shift);
    builder_add(builder, BUILDER_SPARE, source.base, source.offset);
    builder_loop(builder, shift->count);
    builder_loop(builder, whole);
    move_words(builder, shift, WIDEST_ACCESS_WORDS, widest_bytes);
    builder_end(builder);
    move_words(builder, shift, (int)((shift->run_bytes - whole * widest_bytes) / WORD_BYTES),
               shift->pitch_bytes - whole * widest_bytes);
    builder_end(builder);
}
