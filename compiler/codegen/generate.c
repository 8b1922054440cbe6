/* Each working core has code of its own. With several, the entry sends each to its own, and the
 * instructions that may saturate are listed as the program's watches. */
#include "compiler/codegen/generate.h"

#include "compiler/codegen/encode.h"
#include "compiler/codegen/statements.h"

enum { MOST_PES = 1024 };

typedef struct {
    TileProgram *tiles;
    int64_t core_stride_bytes;
    GpnpuProgram *program;
    int64_t cold[TILE_MAX_CORES], warm[TILE_MAX_CORES]; /* each core's entries */
} Generator;

static void emit_exit(Builder *builder) {
    builder_add(builder, ISA_A0, 0, 0);
    builder_add(builder, ISA_A7, 0, ISA_CALL_EXIT);
    builder_emit(builder, (IsaInstruction){.opcode = ISA_ECALL});
}

/* By region, a hexadecimal digit's worth of bits for each four PEs that some copy stores from. */
typedef struct {
    uint8_t (*digits)[MOST_PES / 4];
    int region;
} BusyPes;

static void note_stored_pes(uint8_t *digits, const Transfer *transfer, int axis, int64_t near) {
    if (axis == transfer->rank) {
        uint64_t pe = (uint64_t)near / ISA_LRM_PE_STRIDE % MOST_PES;
        digits[pe / 4] |= 1U << pe % 4;
        return;
    }
    const TransferAxis *own = &transfer->axes[axis];
    for (int64_t index = 0; index < (transfer_crosses_pes(transfer, own) ? own->count : 1); index++)
        note_stored_pes(digits, transfer, axis + 1, near + index * own->near_stride);
}

static void find_busy_pes(BusyPes *busy, const GArray *statements) {
    EACH_STATEMENT (statement, statements) {
        if (statement->kind == STATEMENT_REGION)
            busy->region = statement->region;
        else if (statement->kind == STATEMENT_LOOP)
            find_busy_pes(busy, statement->loop->statements);
        else if (statement->kind == STATEMENT_COPY && !statement->shape->transfer.fill &&
                 statement->shape->transfer.engine == ISA_ENGINE_STORE)
            note_stored_pes(busy->digits[busy->region], &statement->shape->transfer, 0, 0);
    }
}

/* As a GpnpuWatch names them: NULL stands for all, where the region stores from none. */
static char *busy_pes_text(const GpnpuMachine *machine, const uint8_t *digits, int sharing_pes) {
    GString *text = g_string_new(NULL);
    bool any = false;
    for (int pe = 0; pe < gpnpu_machine_pes(machine); pe += 4) {
        int counted = 0;
        for (int bit = 0; bit < 4; bit++)
            counted |= ((pe + bit + 1) % MAX(sharing_pes, 1) == 0) << bit;
        g_string_append_c(text, "0123456789abcdef"[digits[pe / 4] & counted]);
        any |= digits[pe / 4] != 0;
    }
    return g_string_free(text, !any);
}

static bool same_watch(const Site *first, const Site *second) {
    const GpnpuLimits *one = &first->watch.limits, *other = &second->watch.limits;
    return first->watch.node == second->watch.node && first->watch.step == second->watch.step &&
           first->entries == second->entries && first->sharing_pes == second->sharing_pes &&
           one->low == other->low && one->high == other->high && one->below == other->below &&
           one->above == other->above;
}

static void add_watch(GpnpuProgram *program, const Site *site, char *busy_pes) {
    GpnpuWatch watch = {.tensor = g_strdup(site->watch.node->name),
                        .region = site->region,
                        .limits = site->watch.limits,
                        .step = site->watch.step,
                        .sensitivity = saturation_sensitivity(site->watch.node),
                        .coherence = site->watch.node->coherence,
                        .pes = busy_pes,
                        .sites = g_array_new(FALSE, FALSE, sizeof(GpnpuWatchSite)),
                        .entries = site->entries ? g_array_ref(site->entries) : NULL};
    g_array_append_val(program->watches, watch);
}

/* A region's sites come together, and those that watch the same share a GpnpuWatch. */
static void describe_watches(const Generator *generator, int core, const GArray *sites,
                             const uint32_t *offsets) {
    const TileProgram *tiles = generator->tiles;
    GpnpuProgram *program = generator->program;
    BusyPes busy = {g_malloc0_n(tiles->regions->len + 1, sizeof *busy.digits), 0};
    find_busy_pes(&busy, tiles->cores[core]);
    g_autoptr(GPtrArray) firsts = g_ptr_array_new(); /* Site, of the region's watches */
    for (guint index = 0; index < sites->len; index++) {
        Site *site = &g_array_index(sites, Site, index);
        if (index > 0 && site[-1].region != site->region)
            g_ptr_array_set_size(firsts, 0);
        if (!offsets[site->marks.watched] ||
            (core > 0 && g_array_index(tiles->regions, Region, site->region).is_repeated))
            continue;
        guint place = 0;
        while (place < firsts->len && !same_watch(firsts->pdata[place], site))
            place++;
        if (place == firsts->len) {
            g_ptr_array_add(firsts, site);
            add_watch(program, site,
                      busy_pes_text(tiles->machine, busy.digits[site->region], site->sharing_pes));
        }
        uint32_t result = offsets[site->marks.result];
        GpnpuWatchSite placed = {program->code_address + offsets[site->marks.watched],
                                 result ? program->code_address + result : 0};
        guint watch = program->watches->len - firsts->len + place;
        g_array_append_val(g_array_index(program->watches, GpnpuWatch, watch).sites, placed);
    }
    g_free(busy.digits);
}

static bool generate_core(Generator *generator, int core, GError **error) {
    GpnpuProgram *program = generator->program;
    g_autoptr(Builder) builder = builder_new(generator->tiles->machine, "core");
    int warm_mark =
        statements_emit(builder, generator->tiles, core, generator->core_stride_bytes != 0);
    emit_exit(builder);
    g_autoptr(Body) whole = builder_finish(builder, false, error);
    if (!whole)
        return false;
    dma_fields_prune(whole->items);
    generator->cold[core] = program->code_address + program->code->len;
    g_autofree uint32_t *offsets = code_encode(whole, program->code, error);
    if (!offsets)
        return false;
    generator->warm[core] = warm_mark ? program->code_address + offsets[warm_mark] : 0;
    describe_watches(generator, core, whole->sites, offsets);
    return true;
}

/* Sends each working core to its start. The idle ones only attend the barriers. */
static bool generate_entry(const Generator *generator, const int64_t *starts, uint32_t *entry,
                           GError **error) {
    const TileProgram *tiles = generator->tiles;
    g_autoptr(Builder) builder = builder_new(tiles->machine, "entry");
    int core = builder_take_x(builder), other = builder_take_x(builder);
    builder_operate(builder, ISA_CORE, isa_x(core), ISA_NO_OPERAND, ISA_NO_OPERAND);
    if (generator->core_stride_bytes) {
        builder_add(builder, other, 0, generator->core_stride_bytes);
        builder_operate(builder, ISA_MUL, isa_x(BUILDER_CORE_OFFSET), isa_x(core), isa_x(other));
    }
    for (int number = 0; number < tiles->core_count; number++) {
        builder_add(builder, other, 0, starts[number]);
        builder_skip_if(builder, ISA_BNE, generator->core_stride_bytes ? 0 : core, 0);
        builder_operate(builder, ISA_JALR, isa_x(0), isa_x(other), ISA_NO_OPERAND);
        builder_end(builder);
        builder_add(builder, core, core, -1);
    }
    int barriers = 0;
    EACH_STATEMENT (statement, tiles->cores[0])
        barriers += statement->kind == STATEMENT_BARRIER;
    builder_loop(builder, barriers);
    builder_emit(builder, (IsaInstruction){.opcode = ISA_BARRIER});
    builder_end(builder);
    emit_exit(builder);

    GpnpuProgram *program = generator->program;
    *entry = program->code_address + program->code->len;
    g_autoptr(Body) body = builder_finish(builder, false, error);
    g_autofree uint32_t *offsets = body ? code_encode(body, program->code, error) : NULL;
    return offsets != NULL;
}

bool generate_code(TileProgram *tiles, int64_t core_stride_bytes, GpnpuProgram *program,
                   GError **error) {
    Generator generator = {tiles, core_stride_bytes, program, {0}, {0}};
    for (int core = 0; core < tiles->core_count; core++)
        if (!generate_core(&generator, core, error))
            return false;
    program->entry = (uint32_t)generator.cold[0];
    program->warm_entry = (uint32_t)generator.warm[0];
    return gpnpu_machine_cores(tiles->machine) == 1 ||
           (generate_entry(&generator, generator.cold, &program->entry, error) &&
            (!program->warm_entry ||
             generate_entry(&generator, generator.warm, &program->warm_entry, error)));
}
