/* Gives transient buffers their slots and addresses, and constants theirs in external memory.
 *
 * Transients whose lifetimes overlap are placed together, as a block. Blocks go round what the
 * tensors leave free like a ring, so that a block's memory has been free for as long as can be, and
 * the pipeliner may fill it that much earlier. */
#include "compiler/schedule/passes.h"
#include "compiler/schedule/space.h"
#include "compiler/tile/verify.h"
#include "isa/integer.h"

#include <inttypes.h>

static bool lies_in(const Buffer *buffer, Span span) {
    return buffer->address != NO_ADDRESS && buffer->address >= span.start &&
           buffer->address < span.end;
}

enum { ZONES = 512, LARGE_BLOCK_SHARE = 32 };

/* Goes through a core's lifetimes, with the buffers that have addresses in a Space. */
typedef struct {
    const GArray *lifetimes;
    guint next;
    GPtrArray *live; /* Lifetime */
    Space space;
    guint free_from[ZONES]; /* the statement after which each equal part of the space was last given
                               back */
} Sweep;

static Sweep sweep_new(const GArray *lifetimes, Span span) {
    return (Sweep){lifetimes, 0, g_ptr_array_new(), space_over(span), {0}};
}

static void sweep_clear(Sweep *sweep) {
    g_ptr_array_unref(sweep->live);
    space_clear(&sweep->space);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Sweep, sweep_clear)

static int zone_of(const Sweep *sweep, int64_t address) {
    const Span all = sweep->space.span;
    return (int)((address - all.start) * ZONES / (all.end - all.start));
}

static void note_use(Sweep *sweep, int64_t address, int64_t bytes, guint last) {
    for (int zone = zone_of(sweep, address); bytes && zone <= zone_of(sweep, address + bytes - 1);
         zone++)
        sweep->free_from[zone] = MAX(sweep->free_from[zone], last);
}

/* Where in the gap so many bytes have been free for longest, or since `deadline`: of equals, the
 * first from `cursor` on, and with no crack between. */
static int64_t stalest_address(const Sweep *sweep, Span gap, int64_t bytes, int64_t cursor,
                               guint deadline) {
    const int64_t step = round_up(divide_up(sweep->space.span.end - sweep->space.span.start, ZONES),
                                  BUFFER_ALIGNMENT);
    int64_t best = gap.start;
    guint earliest = G_MAXUINT;
    for (int64_t address = gap.start; bytes && address + bytes <= gap.end; address += step) {
        guint free_from = deadline;
        for (int zone = zone_of(sweep, address); zone <= zone_of(sweep, address + bytes - 1);
             zone++)
            free_from = MAX(free_from, sweep->free_from[zone]);
        const bool is_next = best < cursor && address >= cursor;
        best = free_from < earliest || (free_from == earliest && is_next) ? address : best;
        earliest = MIN(earliest, free_from);
    }
    return cursor >= gap.start && cursor <= best && best - cursor < 2 * step ? cursor : best;
}

/* Leaves in the space all that is live anywhere from `first` to `last`, but for transients. */
static void sweep_to(Sweep *sweep, guint first, guint last) {
    for (guint place = sweep->live->len; place-- > 0;) {
        const Lifetime *own = sweep->live->pdata[place];
        if (own->last < first) {
            space_give_back(&sweep->space, own->buffer->address);
            g_ptr_array_remove_index_fast(sweep->live, place);
        }
    }
    for (; sweep->next < sweep->lifetimes->len; sweep->next++) {
        Lifetime *own = &g_array_index(sweep->lifetimes, Lifetime, sweep->next);
        const Buffer *buffer = own->buffer;
        if (own->first > last)
            break;
        if (buffer->role == ROLE_TRANSIENT || !lies_in(buffer, sweep->space.span))
            continue;
        note_use(sweep, buffer->address, buffer_all_bytes(buffer), own->last);
        if (own->last < first)
            continue;
        space_occupy(&sweep->space,
                     (Span){buffer->address, buffer->address + buffer_all_bytes(buffer)});
        g_ptr_array_add(sweep->live, own);
    }
}

GArray *free_spans(const TileProgram *program, int core, Span span) {
    g_autoptr(GArray) lifetimes = lifetimes_of(program, core);
    g_auto(Sweep) sweep = sweep_new(lifetimes, span);
    GArray *spans = g_array_new(FALSE, FALSE, sizeof(Span));
    for (guint index = 0; index < program->cores[core]->len; index++) {
        sweep_to(&sweep, index, index);
        Span widest = space_widest_gap(&sweep.space);
        g_array_append_val(spans, widest);
    }
    return spans;
}

/* How a transient is used. A second slot serves one that only copies fill, or only copies empty,
 * and that is filled anew after it has been read. */
typedef struct {
    bool was_read, is_refilled;
    bool is_filled_otherwise, is_emptied_otherwise;
    int64_t stores;
} Habit;

static void note_habits(GHashTable *habits, const Statement *statement, int64_t repeats) {
    for (int turn = 0; statement->kind == STATEMENT_LOOP && turn < 2; turn++)
        EACH_STATEMENT (inner, statement->loop->statements)
            note_habits(habits, inner, repeats * (turn ? loop_iterations(statement->loop) - 1 : 1));
    for (int index = 0; index < statement->reference_count; index++) {
        Habit *habit = g_hash_table_lookup(habits, statement->references[index].buffer);
        if (!habit)
            continue;
        Use use = statement_use(statement, index);
        bool is_near_side = statement->kind == STATEMENT_COPY && index == NEAR;
        habit->is_refilled |= habit->was_read && use & USE_WRITES;
        habit->was_read |= use & USE_READS;
        habit->stores += is_near_side && use & USE_READS ? repeats : 0;
        habit->is_filled_otherwise |= use & USE_WRITES && !is_near_side;
        habit->is_emptied_otherwise |= use & USE_READS && !is_near_side;
    }
}

typedef struct {
    TileProgram *program;
    Memory memory;
    bool doubles;
    GHashTable *habits; /* by each buffer that is to be placed */
    GPtrArray *block;   /* Buffer */
    guint first, last;  /* statements between which that is live */
    int64_t cursor;
    const guint *deadlines; /* of reads, by statement */
} Allocator;

/* What is filled by copies goes first, as a late load stalls more than a late store. Returns the
 * block's bytes. */
static int64_t add_slots(const Allocator *allocator, int64_t room_bytes) {
    int64_t bytes = 0;
    for (guint index = 0; index < allocator->block->len; index++)
        bytes += buffer_all_bytes(allocator->block->pdata[index]);
    for (int inward = 1; allocator->doubles && inward >= 0; inward--) {
        for (guint index = 0; index < allocator->block->len; index++) {
            Buffer *buffer = allocator->block->pdata[index];
            const Habit *habit = g_hash_table_lookup(allocator->habits, buffer);
            bool serves = inward ? !habit->is_filled_otherwise : !habit->is_emptied_otherwise;
            if (serves && habit->is_refilled && buffer->slots == 1 &&
                bytes + buffer_slot_bytes(buffer) <= room_bytes) {
                buffer->slots++;
                bytes += buffer_slot_bytes(buffer);
            }
        }
    }
    return bytes;
}

/* Where a few stores are all, each has a slot of its own, so that the next call need not wait for
 * them to start. */
static int64_t add_last_slots(const Allocator *allocator, int64_t room_bytes) {
    int64_t bytes = 0;
    for (guint index = 0; allocator->memory == MEMORY_LRM && index < allocator->block->len;
         index++) {
        Buffer *buffer = allocator->block->pdata[index];
        const Habit *habit = g_hash_table_lookup(allocator->habits, buffer);
        const int64_t more_bytes = (habit->stores - buffer->slots) * buffer_slot_bytes(buffer);
        if (buffer->slots > 1 && habit->stores <= BUFFER_MAX_SLOTS && more_bytes > 0 &&
            bytes + more_bytes <= room_bytes) {
            buffer->slots = (int)habit->stores;
            bytes += more_bytes;
        }
    }
    return bytes;
}

static bool place_block(Allocator *allocator, Sweep *sweep, GError **error) {
    if (allocator->block->len == 0)
        return true;
    sweep_to(sweep, allocator->first, allocator->last);
    const Span gap = space_widest_gap(&sweep->space);
    int64_t bytes = add_slots(allocator, gap.end - gap.start);
    bytes += add_last_slots(allocator, (gap.end - gap.start) / 2 - bytes);
    if (bytes > gap.end - gap.start)
        return gpnpu_fail(error, GPNPU_ERROR_CAPACITY,
                          "buffer '%s' and those beside it overflow %s by %" PRId64 " bytes",
                          ((Buffer *)allocator->block->pdata[0])->name,
                          memory_name(allocator->memory), bytes - (gap.end - gap.start));
    const bool is_large =
        allocator->memory == MEMORY_OCM && bytes * LARGE_BLOCK_SHARE > gap.end - gap.start;
    if (is_large || allocator->cursor < gap.start || allocator->cursor + bytes > gap.end)
        allocator->cursor = allocator->memory == MEMORY_OCM
                                ? stalest_address(sweep, gap, bytes, allocator->cursor,
                                                  allocator->deadlines[allocator->first])
                                : gap.start;
    note_use(sweep, allocator->cursor, bytes, allocator->last);
    for (guint index = 0; index < allocator->block->len; index++) {
        Buffer *buffer = allocator->block->pdata[index];
        buffer->address = allocator->cursor;
        allocator->cursor += buffer_all_bytes(buffer);
    }
    g_ptr_array_set_size(allocator->block, 0);
    return true;
}

bool allocate_transients(TileProgram *program, int core, Memory memory, Span span, unsigned tuning,
                         GError **error) {
    g_autoptr(GHashTable) habits = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_autoptr(GPtrArray) block = g_ptr_array_new();
    g_autoptr(GArray) lifetimes = lifetimes_of(program, core);
    g_auto(Sweep) sweep = sweep_new(lifetimes, span);
    g_autofree guint *deadlines = memory == MEMORY_OCM ? read_deadlines(program, core) : NULL;
    Allocator allocator = {program,
                           memory,
                           tuning & (memory == MEMORY_LRM ? TUNE_DOUBLE_BUFFER : TUNE_PREFETCH),
                           habits,
                           .block = block,
                           .deadlines = deadlines};
    EACH_BUFFER (buffer, program) {
        if (buffer->memory == memory && buffer->role == ROLE_TRANSIENT &&
            buffer->address == NO_ADDRESS)
            g_hash_table_insert(habits, buffer, g_new0(Habit, 1));
        /* The ring starts where no tensor ever comes. */
        if (memory == MEMORY_OCM && buffer->role == ROLE_TENSOR && lies_in(buffer, span))
            allocator.cursor = MAX(allocator.cursor, buffer->address + buffer_all_bytes(buffer));
    }
    EACH_STATEMENT (statement, program->cores[core])
        note_habits(habits, statement, 1);
    for (guint index = 0; index < lifetimes->len; index++) {
        const Lifetime *own = &g_array_index(lifetimes, Lifetime, index);
        if (!g_hash_table_contains(habits, own->buffer))
            continue;
        if (own->first > allocator.last && !place_block(&allocator, &sweep, error))
            return false;
        allocator.first = block->len ? allocator.first : own->first;
        allocator.last = MAX(allocator.last, own->last);
        g_ptr_array_add(block, own->buffer);
    }
    return place_block(&allocator, &sweep, error);
}

int64_t external_data_bytes(const TileProgram *program) {
    int64_t end = ISA_EXTERNAL_BASE;
    EACH_BUFFER (buffer, program)
        if (buffer->memory == MEMORY_EXTERNAL && buffer->address != NO_ADDRESS &&
            buffer->role != ROLE_CONSTANT && buffer->role != ROLE_SPAN)
            end = MAX(end, buffer->address + MAX(buffer_all_bytes(buffer), BUFFER_ALIGNMENT));
    return end - ISA_EXTERNAL_BASE;
}

/* They lie in the order that they are read, so that neighbours can come in one transfer. */
static bool place_constants(const Schedule *schedule, GError **error) {
    const TileProgram *tiles = schedule->tiles;
    int64_t copies = schedule->options.input_per_core ? gpnpu_machine_cores(tiles->machine) : 1;
    int64_t bytes = external_data_bytes(tiles) * copies;
    for (int core = 0; core < tiles->core_count; core++) {
        g_autoptr(GArray) lifetimes = lifetimes_of(tiles, core);
        for (guint index = 0; index < lifetimes->len; index++) {
            Buffer *buffer = g_array_index(lifetimes, Lifetime, index).buffer;
            if (buffer->role == ROLE_CONSTANT && buffer->address == NO_ADDRESS) {
                buffer->address = ISA_EXTERNAL_BASE + bytes;
                bytes += buffer_all_bytes(buffer);
            }
        }
    }
    return check_external_size(bytes, error);
}

/* Notes the most that each region has in use. */
static void measure_regions(const TileProgram *tiles, int core) {
    const GArray *statements = tiles->cores[core];
    g_autoptr(GArray) lifetimes = lifetimes_of(tiles, core);
    int64_t(*changes)[MEMORY_COUNT] = g_malloc0_n(statements->len + 2, sizeof *changes);
    for (guint index = 0; index < lifetimes->len; index++) {
        const Lifetime *own = &g_array_index(lifetimes, Lifetime, index);
        changes[own->first][own->buffer->memory] += buffer_all_bytes(own->buffer);
        changes[own->last + 1][own->buffer->memory] -= buffer_all_bytes(own->buffer);
    }
    Region *region = NULL;
    int64_t lrm_bytes = 0, ocm_bytes = 0;
    for (guint index = 0; index < statements->len; index++) {
        const Statement *statement = statement_at(statements, index);
        if (statement->kind == STATEMENT_REGION &&
            !g_array_index(tiles->regions, Region, statement->region).is_part)
            region = &g_array_index(tiles->regions, Region, statement->region);
        lrm_bytes += changes[index][MEMORY_LRM];
        ocm_bytes += changes[index][MEMORY_OCM];
        if (region) {
            region->lrm_bytes = MAX(region->lrm_bytes, lrm_bytes);
            region->ocm_bytes = MAX(region->ocm_bytes, ocm_bytes);
        }
    }
    g_free(changes);
}

bool pass_allocate(Schedule *schedule, GError **error) {
    TileProgram *tiles = schedule->tiles;
    if (schedule->options.stream && tiles->core_count == 1)
        keep_constants_resident(tiles);
    for (int core = 0; core < tiles->core_count; core++) {
        for (Memory memory = MEMORY_OCM; memory <= MEMORY_LRM; memory++)
            if (!allocate_transients(tiles, core, memory, memory_span(tiles->machine, memory),
                                     schedule->options.tuning, error))
                return false;
        measure_regions(tiles, core);
    }
    return place_constants(schedule, error);
}
