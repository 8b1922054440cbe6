/* See commit.h. Nothing is noted while an instruction executes, so the log costs nothing unless it
 * is asked for. */
#include "sim/commit.h"

#include "isa/encode.h"
#include "sim/code.h"

static void add(GArray *writes, GpnpuPlace place, int pe, uint32_t address, int bytes,
                uint32_t value) {
    GpnpuWrite write = {place, pe, address, bytes, value & UINT32_MAX >> (32 - 8 * bytes)};
    g_array_append_val(writes, write);
}

static void list_scalar_writes(const Core *core, const Operation *operation, GArray *writes) {
    const IsaInstruction *instruction = &operation->instruction;
    int number = instruction->d.kind == ISA_X ? instruction->d.number : 0;
    if (operation->lrm.step)
        number = operation->lrm.base;
    if (number)
        add(writes, GPNPU_PLACE_X, -1, (uint32_t)number, 4, core->x[number]);
    if (operation->ocm_write_bytes)
        add(writes, GPNPU_PLACE_OCM, -1, scalar_address(core, operation),
            operation->ocm_write_bytes, core->x[instruction->b.number]);
}

static void list_writes_of_pe(const Core *core, const Operation *operation, int pe,
                              GArray *writes) {
    const IsaInstruction *instruction = &operation->instruction;
    const IsaOperand *d = &instruction->d;
    const Tile *tile = core_tile(core, pe);
    int lane = pe % LANES;
    if (operation->writes >> SLOT_PREDICATE & 1)
        add(writes, GPNPU_PLACE_PREDICATE, pe, 0, 1, tile->predicate.lane[lane] != 0);
    if (instruction->predicated && !tile->predicate.lane[lane])
        return;
    for (int i = 0; d->kind == ISA_V && i < isa_register_count(instruction, d); i++)
        add(writes, GPNPU_PLACE_V, pe, d->number + i, 4,
            (uint32_t)tile->v[d->number + i].lane[lane]);
    if (d->kind != ISA_LRM)
        return;
    uint32_t offset = core_lrm_offset(core, operation) - operation->lrm.step +
                      (d->per_pe ? (uint32_t)tile->v[d->index].lane[lane] : 0);
    for (int i = 0; i < MAX(instruction->count, 1); i++, offset += 4)
        add(writes, GPNPU_PLACE_LRM, pe, offset, gpnpu_type_bytes(d->type),
            (uint32_t)lane_load(tile->lrm, lane, (int)offset, d->type));
}

void commit_list_writes(const Core *core, const Operation *operation, GArray *writes) {
    list_scalar_writes(core, operation, writes);
    for (int pe = 0; operation->instruction.opcode >= ISA_VMAC && pe < core->simulator->pe_count;
         pe++)
        list_writes_of_pe(core, operation, pe, writes);
}

void commit_report(const Core *core, const Operation *operation, int64_t issue_cycle) {
    const GpnpuRunOptions *options = &core->simulator->options;
    g_autoptr(GArray) writes = g_array_new(FALSE, FALSE, sizeof(GpnpuWrite));
    commit_list_writes(core, operation, writes);
    g_autofree char *text = isa_instruction_text(&operation->instruction);
    options->commit(options->user, &(GpnpuCommit){
                                       .core = core->number,
                                       .region = core->profile.region->region,
                                       .address = operation->address,
                                       .text = text,
                                       .cycle = issue_cycle,
                                       .write_count = (int)writes->len,
                                       .writes = (const GpnpuWrite *)writes->data,
                                   });
}
