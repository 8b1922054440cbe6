/* Words travel both ways along each line of a team, and gather those that they pass. */
#include "compiler/kernels/team.h"

#include "isa/integer.h"

enum { SIGN_SHIFT = 31, RECIPROCAL_BITS = 20 }; /* exact for up to 1,024 PEs */

static Value place_in_team(Builder *builder, int team_pes) {
    Alu *alu = builder_alu(builder);
    const Value number = builder_pe_number(builder);
    if ((team_pes & (team_pes - 1)) == 0)
        return alu_with(alu, ISA_VAND, number, team_pes - 1);
    Value team =
        alu_with(alu, ISA_VMUL, number, (int32_t)divide_up(1 << RECIPROCAL_BITS, team_pes));
    team = alu_with(alu, ISA_VSRA, team, RECIPROCAL_BITS);
    return alu_binary(alu, ISA_VSUB, number, alu_with(alu, ISA_VMUL, team, team_pes));
}

/* All ones in the PEs before that place in their team. */
static Value mask_before(Builder *builder, int team_pes, int place) {
    Alu *alu = builder_alu(builder);
    return alu_with(alu, ISA_VSRA,
                    alu_with(alu, ISA_VADD, place_in_team(builder, team_pes), -place), SIGN_SHIFT);
}

static Value mask_from(Builder *builder, int team_pes, int place) {
    return alu_with(builder_alu(builder), ISA_VXOR, mask_before(builder, team_pes, place), -1);
}

Value team_mask_of_last(Builder *builder, int team_pes) {
    return mask_from(builder, team_pes, team_pes - 1);
}

typedef struct {
    Builder *builder;
    IsaOpcode opcode;
    int32_t identity;
    int pes; /* along the line */
} Line;

/* An edge of the array reads 0, and the mask, unless it is a constant, makes a team's edge do so
 * too. So words travel with the bits of the identity flipped. */
static Value take_from(const Line *line, IsaOpcode direction, Value mask, Value word) {
    Alu *alu = builder_alu(line->builder);
    word = line->identity ? alu_with(alu, ISA_VXOR, word, line->identity) : word;
    word = builder_neighbour(line->builder, direction, word);
    word = mask.id ? alu_binary(alu, ISA_VAND, word, mask) : word;
    return line->identity ? alu_with(alu, ISA_VXOR, word, line->identity) : word;
}

/* Combines `start` with the words of all PEs on one side. */
static Value gather_side(const Line *line, IsaOpcode direction, Value mask, Value own,
                         Value start) {
    Value gathered = own;
    for (int hop = 1; hop < line->pes; hop++)
        gathered = alu_binary(builder_alu(line->builder), line->opcode,
                              take_from(line, direction, mask, gathered),
                              hop + 1 < line->pes ? own : start);
    return gathered;
}

Value team_combine(Builder *builder, int team_pes, IsaOpcode opcode, int32_t identity, Value own) {
    const GpnpuMachine *machine = builder_machine(builder);
    const struct {
        IsaOpcode before, after;
        int pitch, extent;
    } axes[] = {{ISA_VWEST, ISA_VEAST, 1, machine->pe_cols},
                {ISA_VNORTH, ISA_VSOUTH, machine->pe_cols, machine->pe_rows}};
    for (size_t axis = 0; axis < G_N_ELEMENTS(axes); axis++) {
        const int pitch = axes[axis].pitch;
        const Line line = {builder, opcode, identity, MIN(team_pes / pitch, axes[axis].extent)};
        const bool has_edges = line.pes > 1 && line.pes < axes[axis].extent;
        const Value has_before = has_edges ? mask_from(builder, team_pes, pitch) : (Value){0};
        const Value has_after =
            has_edges ? mask_before(builder, team_pes, team_pes - pitch) : (Value){0};
        const Value so_far = gather_side(&line, axes[axis].before, has_before, own, own);
        own = gather_side(&line, axes[axis].after, has_after, own, so_far);
    }
    return own;
}
