/* What the array's instructions do. Each one claims its LRM and bus operands, which is where it can
 * fault, and then has the back end work through the tiles a row at a time. */
#include "isa/excess.h"
#include "sim/code.h"
#include "sim/guard.h"
#include "sim/saturation.h"

#define INLINE static inline __attribute__((always_inline))
#define EACH_TILE(core, tile)                                                                      \
    for (Tile *const *next = (core)->tiles, *tile; ((tile) = *next); next++)

/* The operands of one execution that are not in registers. */
typedef struct {
    int lrm_offset;
    const uint8_t *stream;
} Claim;

static int32_t lrm_address(const Core *core, const Operation *operation) {
    return (int32_t)(core->x[operation->lrm.base] + operation->lrm.offset);
}

INLINE bool claim_operands(Core *core, const Operation *operation, Claim *claim) {
    const IsaInstruction *instruction = &operation->instruction;
    *claim = (Claim){0};
    if (operation->timing.lrm_bytes) {
        claim->lrm_offset = lrm_address(core, operation);
        if (!guard_lrm(core, instruction->d.kind == ISA_LRM, claim->lrm_offset,
                       operation->timing.lrm_bytes, instruction->predicated))
            return false;
    }
    if (operation->timing.bus_bytes) {
        if (!guard_ocm(core, OCM_BUS_READ, core->bus_address, operation->timing.bus_bytes))
            return false;
        claim->stream = memory_at(&core->ocm, core->bus_address);
        core->bus_address += (uint32_t)operation->timing.bus_bytes;
    }
    return true;
}

/* Steps the address of the LRM operand, if it does. */
static inline Outcome finish(Core *core, const Operation *operation) {
    core->x[operation->lrm.base] += operation->lrm.step;
    return OUTCOME_NEXT;
}

/* What one instruction does in one tile. */
typedef void TileWork(const Core *core, Tile *tile, const IsaInstruction *instruction,
                      const Claim *claim);

/* The frame of most instructions. Each use is compiled with its `work` in place. */
INLINE Outcome work_on_tiles(Core *core, const Operation *operation, TileWork *work) {
    Claim claim;
    if (!claim_operands(core, operation, &claim))
        return OUTCOME_FAULT;
    EACH_TILE (core, tile)
        work(core, tile, &operation->instruction, &claim);
    return finish(core, operation);
}

/* The value of a source in each lane: its register, or else `scratch`. */
static inline const Row *source_row(const Core *core, const Tile *tile, const IsaOperand *operand,
                                    const Claim *claim, Row *scratch) {
    const Backend *backend = core->backend;
    switch (operand->kind) {
    case ISA_V: return &tile->v[operand->number];
    case ISA_LRM: backend->load(scratch, tile->lrm, claim->lrm_offset, operand->type); break;
    case ISA_BUS:
        g_assert(claim->stream);
        backend->splat(scratch, isa_load_element(claim->stream, operand->type));
        break;
    case ISA_IMMEDIATE: backend->splat(scratch, operand->value); break;
    default: backend->splat(scratch, (int32_t)core->x[operand->number]); break;
    }
    return scratch;
}

static Row *destination_register(Tile *tile, const IsaInstruction *instruction) {
    return instruction->d.kind == ISA_V ? &tile->v[instruction->d.number] : &tile->predicate;
}

/* Where to compute a result: in place if possible, or else in `scratch`, for `commit`. */
static inline Row *result_row(Tile *tile, const IsaInstruction *instruction, Row *scratch) {
    return instruction->predicated || instruction->d.kind == ISA_LRM
               ? scratch
               : destination_register(tile, instruction);
}

static inline void write_lrm(const Core *core, Tile *tile, const IsaInstruction *instruction,
                             int offset, const Row *value) {
    Row merged;
    if (instruction->predicated) {
        core->backend->load(&merged, tile->lrm, offset, instruction->d.type);
        core->backend->select(&merged, &tile->predicate, value, &merged);
        value = &merged;
    }
    core->backend->store(tile->lrm, offset, instruction->d.type, value);
}

static inline void commit(const Core *core, Tile *tile, const IsaInstruction *instruction,
                          const Claim *claim, const Row *result) {
    if (instruction->d.kind == ISA_LRM) {
        write_lrm(core, tile, instruction, claim->lrm_offset, result);
    } else if (instruction->predicated) {
        Row *d = destination_register(tile, instruction);
        core->backend->select(d, &tile->predicate, result, d);
    }
}

INLINE void multiply_accumulate_tile(const Core *core, Tile *tile,
                                     const IsaInstruction *instruction, const Claim *claim) {
    Dot dot = {
        .a = instruction->a.kind == ISA_LRM ? tile->lrm : &tile->v[instruction->a.number],
        .a_offset = claim->lrm_offset,
        .a_type = instruction->a.type,
        .b = &tile->v[instruction->b.number],
        .stream = claim->stream,
        .b_type = instruction->b.type,
        .count = instruction->count,
    };
    Row *d = &tile->v[instruction->d.number];
    core->backend->dot(d, instruction->opcode == ISA_VMAC ? d : NULL, &dot);
}

static Outcome multiply_accumulate(Core *core, const Operation *operation) {
    return work_on_tiles(core, operation, multiply_accumulate_tile);
}

/* The commonest MAC, of LRM by the bus, in an array of one tile. */
static Outcome multiply_by_stream(Core *core, const Operation *operation) {
    const IsaInstruction *instruction = &operation->instruction;
    int offset = lrm_address(core, operation);
    uint32_t address = core->bus_address;
    if (G_UNLIKELY(core->tile_count > 1 ||
                   !guard_lrm_is_clear(core, false, offset, operation->timing.lrm_bytes) ||
                   !guard_ocm_is_clear(core, OCM_BUS_READ, address, operation->timing.bus_bytes)))
        return multiply_accumulate(core, operation);
    core->bus_address = address + (uint32_t)operation->timing.bus_bytes;
    finish(core, operation);
    multiply_accumulate_tile(core, core->tiles[0], instruction,
                             &(Claim){offset, memory_at(&core->ocm, address)});
    return OUTCOME_NEXT;
}

/* The commonest ALU form, which needs no claim and no commit. */
static Outcome operate_on_registers(Core *core, const Operation *operation) {
    const IsaInstruction *instruction = &operation->instruction;
    EACH_TILE (core, tile)
        core->backend->operate(instruction->opcode, &tile->v[instruction->d.number],
                               &tile->v[instruction->a.number], &tile->v[instruction->b.number],
                               instruction->shift);
    return OUTCOME_NEXT;
}

INLINE void operate_tile(const Core *core, Tile *tile, const IsaInstruction *instruction,
                         const Claim *claim) {
    Row scratch;
    const Row *a = &tile->v[instruction->a.number];
    const Row *b = source_row(core, tile, &instruction->b, claim, &scratch);
    Row *result = result_row(tile, instruction, &scratch);
    if (instruction->opcode == ISA_VSEL)
        core->backend->select(result, &tile->predicate, a, b);
    else
        core->backend->operate(instruction->opcode, result, a, b, instruction->shift);
    commit(core, tile, instruction, claim, result);
}

static Outcome operate(Core *core, const Operation *operation) {
    return work_on_tiles(core, operation, operate_tile);
}

INLINE void requantise_row(const Core *core, const Tile *tile, const IsaInstruction *instruction,
                           const Claim *claim, Row *result) {
    bool bounded = isa_reads_bounds(instruction->opcode);
    IsaRounding rounding = {.low = bounded ? core->bound_low : INT32_MIN,
                            .high = bounded ? core->bound_high : INT32_MAX,
                            .to_even = isa_rounds_to_even(instruction->opcode)};
    const Row *a = &tile->v[instruction->a.number];
    if (claim->stream) {
        IsaRequantiser by;
        memcpy(&by, claim->stream, sizeof by);
        core->backend->requantise(result, a, &by, rounding);
    } else {
        core->backend->requantise_each(result, a, &tile->v[instruction->b.number], rounding);
    }
}

INLINE void requantise_tile(const Core *core, Tile *tile, const IsaInstruction *instruction,
                            const Claim *claim) {
    Row scratch;
    Row *result = result_row(tile, instruction, &scratch);
    requantise_row(core, tile, instruction, claim, result);
    commit(core, tile, instruction, claim, result);
}

static Outcome requantise(Core *core, const Operation *operation) {
    return work_on_tiles(core, operation, requantise_tile);
}

static Outcome set_bounds(Core *core, const Operation *operation) {
    core->bound_low = (int32_t)core->x[operation->instruction.a.number];
    core->bound_high = (int32_t)core->x[operation->instruction.b.number];
    return OUTCOME_NEXT;
}

INLINE void load_tile(const Core *core, Tile *tile, const IsaInstruction *instruction,
                      const Claim *claim) {
    for (int i = 0; i < instruction->count; i++) {
        Row scratch;
        Row *d = &tile->v[instruction->d.number + i];
        core->backend->load(instruction->predicated ? &scratch : d, tile->lrm,
                            claim->lrm_offset + 4 * i, instruction->b.type);
        if (instruction->predicated)
            core->backend->select(d, &tile->predicate, &scratch, d);
    }
}

static Outcome load(Core *core, const Operation *operation) {
    return work_on_tiles(core, operation, load_tile);
}

INLINE void store_tile(const Core *core, Tile *tile, const IsaInstruction *instruction,
                       const Claim *claim) {
    for (int i = 0; i < instruction->count; i++)
        write_lrm(core, tile, instruction, claim->lrm_offset + 4 * i,
                  &tile->v[instruction->a.number + i]);
}

static Outcome store(Core *core, const Operation *operation) {
    return work_on_tiles(core, operation, store_tile);
}

static inline void access_one_pe(Tile *tile, int lane, const IsaInstruction *instruction,
                                 int offset) {
    for (int i = 0; i < instruction->count; i++, offset += 4)
        if (instruction->opcode == ISA_VLOAD)
            tile->v[instruction->d.number + i].lane[lane] =
                lane_load(tile->lrm, lane, offset, instruction->b.type);
        else
            lane_write(tile->lrm, lane, offset,
                       (const uint8_t *)&tile->v[instruction->a.number + i].lane[lane],
                       gpnpu_type_bytes(instruction->d.type));
}

/* A load or store at each PE's own address. */
static Outcome access_per_pe(Core *core, const Operation *operation) {
    const IsaInstruction *instruction = &operation->instruction;
    int32_t base = lrm_address(core, operation);
    bool writes = instruction->opcode == ISA_VSTORE;
    const IsaOperand *lrm = writes ? &instruction->d : &instruction->b;
    int bytes = operation->timing.lrm_bytes;
    for (int pe = 0; pe < core->simulator->pe_count; pe++) {
        Tile *tile = core_tile(core, pe);
        int lane = pe % LANES;
        if (instruction->predicated && !tile->predicate.lane[lane])
            continue;
        int offset = isa_add(base, tile->v[lrm->index].lane[lane]);
        if (!guard_lrm_is_clear(core, writes, offset, bytes) &&
            !guard_lrm_of_pe(core, pe, writes, offset, bytes))
            return OUTCOME_FAULT;
        access_one_pe(tile, lane, instruction, offset);
    }
    return finish(core, operation);
}

/* Writes each PE's element of `values` to the instruction's destination register. */
static Outcome deliver(Core *core, const IsaInstruction *instruction, const int32_t *values) {
    EACH_TILE (core, tile) {
        Row scratch;
        Row *result = result_row(tile, instruction, &scratch);
        memcpy(result, values, sizeof *result);
        values += LANES;
        commit(core, tile, instruction, &(Claim){0}, result);
    }
    return OUTCOME_NEXT;
}

/* A table lookup by all PEs. Usually everything between their lowest and highest address is clear,
 * and then none needs a check of its own. */
static Outcome look_up(Core *core, const Operation *operation) {
    const IsaInstruction *instruction = &operation->instruction;
    const Backend *backend = core->backend;
    Row base, offsets[MAX_PES / LANES];
    int32_t lowest = INT32_MAX, highest = 0;
    backend->splat(&base, lrm_address(core, operation));
    for (int tile = 0; tile < core->tile_count; tile++) {
        Row *own = &offsets[tile];
        backend->operate(ISA_VADD, own, &core->tiles[tile]->v[instruction->b.index], &base, 0);
        for (int spare = core->simulator->pe_count - tile * LANES; spare < LANES; spare++)
            own->lane[spare] = own->lane[0];
        backend->extremes(own, &lowest, &highest);
    }
    if (lowest < 0 || highest > MAX_LRM_BYTES ||
        !guard_lrm_is_clear(core, false, lowest, highest - lowest + operation->timing.lrm_bytes))
        return access_per_pe(core, operation);
    for (int tile = 0; tile < core->tile_count; tile++)
        for (int i = 0; i < instruction->count; i++)
            backend->look_up(&core->tiles[tile]->v[instruction->d.number + i],
                             core->tiles[tile]->lrm + i, &offsets[tile], instruction->b.type);
    return finish(core, operation);
}

/* In PE order, a move is a shift by one place or by one row, with zeros for the edge. Row 0 is
 * north, and column 0 west. */
static Outcome move_from_neighbour(Core *core, const Operation *operation) {
    const IsaInstruction *instruction = &operation->instruction;
    int columns = core->simulator->machine.pe_cols;
    int pe_count = core->simulator->pe_count;
    int32_t line[MAX_COLUMNS + MAX_PES + MAX_COLUMNS];
    int32_t *values = line + MAX_COLUMNS;
    for (int i = 0; i < core->tile_count; i++)
        memcpy(values + (ptrdiff_t)i * LANES, &core->tiles[i]->v[instruction->a.number],
               sizeof(Row));
    memset(line, 0, MAX_COLUMNS * sizeof *line);
    memset(values + pe_count, 0,
           (core->tile_count * LANES - pe_count + MAX_COLUMNS) * sizeof *line);

    IsaOpcode opcode = instruction->opcode;
    if (opcode == ISA_VNORTH || opcode == ISA_VSOUTH)
        return deliver(core, instruction,
                       opcode == ISA_VNORTH ? values - columns : values + columns);
    for (int pe = opcode == ISA_VEAST ? 0 : columns - 1; pe < pe_count; pe += columns)
        values[pe] = 0;
    return deliver(core, instruction, opcode == ISA_VEAST ? values + 1 : values - 1);
}

static Outcome number_pes(Core *core, const Operation *operation) {
    int32_t numbers[MAX_PES];
    for (int pe = 0; pe < core->tile_count * LANES; pe++)
        numbers[pe] = pe;
    return deliver(core, &operation->instruction, numbers);
}

static Outcome read_pe(Core *core, const Operation *operation) {
    const IsaInstruction *instruction = &operation->instruction;
    int pe = (int32_t)core->x[instruction->b.number];
    if (pe < 0 || pe >= core->simulator->pe_count)
        return core_fault(core, "there is no PE %d", pe);
    core_set_x(core, instruction->d.number,
               (uint32_t)core_tile(core, pe)->v[instruction->a.number].lane[pe % LANES]);
    return OUTCOME_NEXT;
}

static Outcome any_predicate(Core *core, const Operation *operation) {
    bool any = false;
    for (int pe = 0; pe < core->simulator->pe_count && !any; pe++)
        any = core_tile(core, pe)->predicate.lane[pe % LANES];
    core_set_x(core, operation->instruction.d.number, any);
    return OUTCOME_NEXT;
}

/* The lanes in which a watched instruction may have saturated are those at a limit, unless it
 * wraps. */
static inline void watch(const Core *core, const Watched *watched, const Operands *operands,
                         const Row *telling) {
    for (const Site *site = watched->sites; site; site = site->next) {
        uint64_t lanes = site->lanes[operands->tile];
        if (!isa_wraps(operands->instruction->opcode))
            lanes &= core->backend->outside(telling, site->quiet_low, site->quiet_high);
        if (G_UNLIKELY(lanes))
            saturation_examine(core, site, operands, lanes);
    }
}

static bool result_spares_operands(const Operation *operation) {
    return operation->instruction.d.kind == ISA_V &&
           !((operation->writes & operation->reads) >> SLOT_V0);
}

/* The operands may still be needed once the result is known. */
static Outcome compute_watched(Core *core, const Operation *operation) {
    const IsaInstruction *instruction = &operation->instruction;
    Claim claim;
    if (!claim_operands(core, operation, &claim))
        return OUTCOME_FAULT;
    for (int index = 0; index < core->tile_count; index++) {
        Tile *tile = core->tiles[index];
        Row scratch, apart;
        Row *result = result_spares_operands(operation) ? &tile->v[instruction->d.number] : &apart;
        Operands operands = {instruction, index, &tile->v[instruction->a.number],
                             &tile->v[instruction->b.number], claim.stream};
        if (isa_is_requantise(instruction->opcode)) {
            requantise_row(core, tile, instruction, &claim, result);
        } else {
            operands.b = source_row(core, tile, &instruction->b, &claim, &scratch);
            core->backend->operate(instruction->opcode, result, operands.a, operands.b,
                                   instruction->shift);
        }
        watch(core, operation->watched, &operands, result);
        if (instruction->d.kind == ISA_LRM)
            core->backend->store(tile->lrm, claim.lrm_offset, instruction->d.type, result);
        else if (result == &apart)
            core->backend->operate(ISA_VMOV, &tile->v[instruction->d.number], result, result, 0);
    }
    return finish(core, operation);
}

static Outcome look_up_watched(Core *core, const Operation *operation) {
    const IsaInstruction *instruction = &operation->instruction;
    for (int index = 0; index < core->tile_count; index++) {
        const Row *indices = &core->tiles[index]->v[instruction->b.index];
        watch(core, operation->watched, &(Operands){instruction, index, .a = indices}, indices);
    }
    return look_up(core, operation);
}

static Outcome write_result(Core *core, const Operation *operation) {
    int offset = lrm_address(core, operation);
    Outcome outcome = operation->watched->execute(core, operation);
    if (outcome != OUTCOME_FAULT)
        saturation_place(core, operation->address, offset);
    return outcome;
}

void array_watch(Operation *operation, Watched *watched) {
    const IsaInstruction *instruction = &operation->instruction;
    IsaOpcode opcode = instruction->opcode;
    if (!watched || opcode < ISA_VADD || instruction->predicated)
        return;
    operation->watched = watched;
    if (watched->sites && operation->execute == look_up)
        operation->execute = look_up_watched;
    else if (watched->sites && opcode <= ISA_VRQ_WIDE_EVEN && opcode != ISA_VSEL &&
             instruction->d.kind != ISA_NONE)
        operation->execute = compute_watched;
    if (watched->writes_result && instruction->d.kind == ISA_LRM) {
        watched->execute = operation->execute;
        operation->execute = write_result;
    }
}

Execute array_executor(const IsaInstruction *instruction) {
    switch (instruction->opcode) {
    case ISA_VMAC:
    case ISA_VDOT:
        return instruction->a.kind == ISA_LRM && instruction->b.kind == ISA_BUS
                   ? multiply_by_stream
                   : multiply_accumulate;
    case ISA_VRQ:
    case ISA_VRQ_WIDE:
    case ISA_VRQ_EVEN:
    case ISA_VRQ_WIDE_EVEN: return requantise;
    case ISA_VBOUNDS: return set_bounds;
    case ISA_VLOAD:
        if (!instruction->b.per_pe)
            return load;
        return instruction->predicated ? access_per_pe : look_up;
    case ISA_VSTORE: return instruction->d.per_pe ? access_per_pe : store;
    case ISA_VNORTH:
    case ISA_VSOUTH:
    case ISA_VEAST:
    case ISA_VWEST: return move_from_neighbour;
    case ISA_VID: return number_pes;
    case ISA_VREAD: return read_pe;
    case ISA_VANY: return any_predicate;
    case ISA_VSEL: return operate;
    default:
        return instruction->d.kind == ISA_V && instruction->b.kind == ISA_V &&
                       !instruction->predicated
                   ? operate_on_registers
                   : operate;
    }
}
