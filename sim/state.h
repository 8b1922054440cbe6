/* The state of a simulated machine, which all parts of the simulator share.
 *
 * Three things are kept apart, each in its own files and its own members here:
 *   - what an instruction does: scalar.c, array.c, dma.c and copy.c, behind the checks of guard.c
 *     and sharing.c;
 *   - how long it takes: fast.c with link.c and conflicts.c, or stepping.c with mover.c;
 *   - who is told: profile.c, commit.c, ports.c and saturation.c. */
#ifndef SIM_STATE_H
#define SIM_STATE_H

#include "sim/lanes/lanes.h"
#include "sim/memory.h"

/* The largest machine that a description allows. */
enum { MAX_ROWS = 32, MAX_COLUMNS = 32, MAX_PES = 1024, MAX_LRM_BYTES = 1 << 15, MAX_CORES = 64 };

typedef struct Core Core;
typedef struct Operation Operation;
typedef struct Stretches Stretches;
typedef GpnpuSimulator Simulator;

/* What an engine must know of an executed instruction, beyond its Operation. */
typedef enum {
    OUTCOME_FAULT,
    OUTCOME_NEXT,
    OUTCOME_JUMP,     /* to jump_target */
    OUTCOME_SEEK,     /* the bus restarts */
    OUTCOME_TRANSFER, /* one has joined its queue */
    OUTCOME_EXIT,
} Outcome;

/* Registers as the bits of one mask: x0 to x31, then v0 to v31. Nothing ever waits for x0, so its
 * place is the predicate's. */
enum { SLOT_PREDICATE = 0, SLOT_V0 = ISA_REGISTERS, SLOT_COUNT = 2 * ISA_REGISTERS };

/* An instruction, with all that can be worked out once. */
struct Operation {
    Outcome (*execute)(Core *core, const Operation *operation);
    uint64_t reads, writes; /* by slot */
    uint64_t accumulates;   /* read too, but a MAC's result there need not be awaited */
    uint64_t late_writes;   /* those of `writes` that the next instruction could not use yet */
    uint64_t early_reads;   /* those of `reads` that it needs a cycle before it issues */
    int64_t executions;     /* that the profile has not yet been given */
    Operation *successor;   /* a guess, for the fast engine; may be NULL */
    uint32_t successor_address;
    uint32_t address, size;
    bool is_ordinary; /* it waits for nothing but its operands, and the profile only counts it */
    IsaTiming timing;
    IsaInstruction instruction;
    /* Its operand in LRM, if timing.lrm_bytes: at x[base] + offset, after which x[base] += step. */
    struct {
        int base;
        uint32_t offset, step;
        bool is_read, is_per_pe;
        bool is_written_late; /* the next instruction could not read it yet */
    } lrm;
    GpnpuMix mix;
    int register_bytes;                  /* over all PEs */
    int ocm_read_bytes, ocm_write_bytes; /* as a scalar load or store */
    Operation *next_tallied;
    const struct Watched *watched; /* see saturation.h; mostly NULL */
};

/* 64 PEs. An array of any size is a whole number of tiles; the spare lanes of the last one compute
 * too, and are never looked at. */
typedef struct {
    Row v[ISA_REGISTERS];
    Row predicate;
    Row lrm[];
} Tile;

__extension__ typedef unsigned __int128 Work;

#define NOT_YET INT64_MAX /* a cycle that is not yet known */

/* The time of a transfer or an instruction fill. */
typedef struct {
    int64_t start_cycle, end_cycle;
    int64_t flow_cycle; /* when it starts to use the external link, or its lanes the banks */
    Work work;          /* what the link has still to do: see link.h */
} Job;

typedef enum { SPACE_LRM, SPACE_OCM, SPACE_EXTERNAL } Space;

typedef struct {
    IsaEngine engine;
    IsaTransfer shape;
    bool fill;
    uint32_t pattern;
    int64_t runs, bytes; /* 0 for an empty transfer, which has no footprints */
    Footprint source, target;
    bool delivered;

    int64_t unshared_cycles;  /* its length, with the external link and the banks to itself */
    int64_t bank_wait_cycles; /* of an external one: those in which the link waited for a bank */
    Job job;
    uint32_t pattern_hash; /* of an array transfer, for the fast engine: see routes.h */
    int64_t requests_left; /* of its busiest lane, when the fast engine last looked */

    uint32_t address; /* of its instruction */
    GpnpuRegionProfile *region;
    int64_t issue_cycle, wait_cycles;
    int record; /* its index in the profile, or -1 */
} Transfer;

/* A transfer stays in the queue until the program has waited for it, even if it ended before. So
 * whether an access is a race never depends on timing. */
typedef struct {
    uint32_t fields[ISA_DMA_FIELD_COUNT];
    Transfer *queue; /* a ring, of at least dma_queue_depth */
    int ring_mask, first, count;
    int ended;               /* how many of those have a known end */
    int64_t free_cycle;      /* the end of the last such */
    int64_t unshared_cycles; /* of all its transfers so far */
} DmaEngine;

typedef struct {
    uint32_t start, end, repeats_left;
} Loop;

/* Addresses [start, start + length) that are known to need no further check. */
typedef struct {
    uint32_t start, length;
} Window;

/* A set of LRM offsets, all within [low, end). */
typedef struct {
    int low, end;
    uint8_t bits[MAX_LRM_BYTES / 8 + sizeof(uint64_t)];
} Offsets;

typedef enum { OCM_BUS_READ, OCM_SCALAR_READ, OCM_SCALAR_WRITE, OCM_ACCESS_COUNT } OcmAccess;

typedef struct {
    Window windows[OCM_ACCESS_COUNT];
    Offsets lrm_suspect[2]; /* where reading, and writing, needs a closer look */
    /* With check_unwritten, a flag for each byte of OCM, and of each PE's LRM and then any PE's. */
    Memory ocm_written, lrm_written;
} Guard;

/* A result on its way to [low, end) of LRM. */
typedef struct {
    int low, end;
    int64_t ready_cycle;
    int64_t all_ready_cycle; /* of this and every earlier one */
} LrmResult;

enum { LRM_RESULTS = 128 }; /* more than can be on their way, at the longest latency */

/* A ring of the latest. */
typedef struct {
    LrmResult results[LRM_RESULTS];
    unsigned newest;
    int64_t all_ready_cycle;
} LrmResults;

/* How long the last array transfer of one pattern took. */
typedef struct {
    uint32_t pattern_hash;
    int64_t ideal_cycles, cycles;
} Precedent;

enum { PRECEDENTS = 251 };

typedef struct {
    int64_t requests;                 /* that have been granted */
    int64_t grant_cycle, piece_cycle; /* of the last: when it had its bank, and its last piece */
    int64_t room_cycle;               /* when the one before that left the buffer */
} LaneClock;

/* The fast engine's view of the banks: see conflicts.c. */
typedef struct {
    int64_t cycle;          /* that the array engines have been worked forward to */
    int64_t bus_bytes;      /* fetched by then */
    int64_t bus_base_bytes; /* with the bus's address, makes all that it has fetched */
    Precedent precedents[PRECEDENTS];
    LaneClock lanes[2][MAX_ROWS];
} Traffic;

/* The fast engine's view of time. */
typedef struct {
    uint64_t pending;            /* slots whose result may still be on its way */
    uint64_t from_mac, from_ocm; /* those of them that come from a MAC or a scalar load */
    int64_t ready_cycles[SLOT_COUNT];
    const Operation *previous;
    int64_t previous_issue_cycle;
    int64_t bus_ready_cycle;
    Window fetched; /* instructions here are in the line that was used last */
    Job fill, barrier;
    const Job *awaited; /* the core stands still until this has an end */
    Traffic traffic;
} Clock;

typedef struct {
    GpnpuRegionProfile **regions; /* NULL for those never entered */
    GpnpuRegionProfile *region;   /* the current one */
    GArray *spans, *transfers;
    GHashTable *instructions;
    int64_t stalls[GPNPU_STALL_COUNT]; /* cycles since the run began */
    /* How things stood when the region was entered, and when the instruction's turn began. */
    int64_t entry_cycle, entry_stalls[GPNPU_STALL_COUNT], entry_misses;
    int64_t turn_cycle, turn_stalls[GPNPU_STALL_COUNT];
    bool turn_has_begun;
} Profile;

struct Core {
    uint32_t x[ISA_REGISTERS];
    uint32_t pc, jump_target;
    /* loops[loop_depth] is the innermost; loops[0] is never reached. */
    Loop loops[ISA_LOOP_DEPTH + 1];
    int loop_depth;
    uint32_t bus_address, bus_left_address; /* where it is, and was at the last seek */
    uint32_t bus_limit; /* the first byte ahead of it that was stored since the last seek */
    int32_t bound_low, bound_high;
    bool at_barrier, exited;
    int exit_status;
    bool wrote_external; /* since the last barrier */

    int64_t now, poll_cycle;
    int lines_fetched; /* for the instruction whose turn it is */
    int64_t cache_misses;
    Clock clock;
    LrmResults lrm_results;

    /* A reset zeroes all of the above at once. What follows owns memory or outlasts a run. */
    Simulator *simulator;
    int number;
    const Backend *backend;
    Tile *tiles[MAX_PES / LANES + 1]; /* within `array`; NULL after the last */
    int tile_count;
    Memory array, ocm;
    uint32_t *cache_lines; /* each set's ways, the last used first; 0 is empty */
    DmaEngine engines[ISA_ENGINE_COUNT];
    Guard guard;
    Profile profile;
};

/* Lets a debugger pause a run. */
typedef struct {
    /* Asked when an instruction has nothing left to wait for, and again when it has `executed`.
     * Returns true to pause. */
    bool (*pauses)(void *user, Core *core, const Operation *operation, bool executed);
    /* Addresses outside the code that a jump may go to, since it pauses there. May be NULL. */
    GHashTable *stops;
    void *user;
    Core *favourite; /* runs before the others, whenever it can; may be NULL */
    bool has_paused;
} Watcher;

struct GpnpuSimulator {
    const GpnpuProgram *program;
    GpnpuMachine machine;
    int pe_count, core_count, region_count;
    Core *cores;
    Memory external;
    Operation **operations; /* by word of code; NULL until first reached */
    GPtrArray *operation_blocks;
    int operation_count;
    GHashTable *routes; /* see routes.c; NULL until needed */
    size_t route_bytes;
    Stretches *stretches; /* see stretch.h; NULL until needed */

    int64_t steps_done; /* in a row, since the machine was cold; 0 unless the last run finished */

    /* Of the current run. */
    int64_t step;
    GpnpuRunOptions options;
    Watcher watcher;
    bool observed;     /* someone wants to hear of each instruction */
    bool is_under_way; /* between gpnpu_simulator_start and gpnpu_simulator_finish */
    int64_t stop_cycle, instructions_left; /* of the present stretch */
    void *engine_state;                    /* what an engine keeps from one stretch to the next */
    GDestroyNotify free_engine_state;
    GError *error;
    Core *faulted;
    int64_t link_cycle; /* how far the external links have been worked out */
    int64_t barriers_passed;
    GHashTable *external_users;         /* see sharing.c */
    Operation *tallied;                 /* the list of those that have `executions`... */
    GpnpuRegionProfile *tallied_region; /* ...and whose those are */
    GArray *captures;
    int input_sets;
    struct Saturation *saturation;
};

#define EACH_CORE(simulator, core)                                                                 \
    for (Core *core = (simulator)->cores; (core) < (simulator)->cores + (simulator)->core_count;   \
         (core)++)

/* Ends the run with a message that names the core's instruction, address and region. It returns
 * false, which is also OUTCOME_FAULT. */
bool core_fault(Core *core, const char *format, ...) G_GNUC_PRINTF(2, 3) __attribute__((cold));
bool core_fault_cycle_limit(Core *core) __attribute__((cold));

/* Where the current run starts. */
static inline uint32_t simulator_entry(const Simulator *simulator) {
    return simulator->step ? simulator->program->warm_entry : simulator->program->entry;
}

static inline void core_set_x(Core *core, int number, uint32_t value) {
    core->x[number] = value;
    core->x[0] = 0;
}

/* Moves on from an executed instruction, or back to the start of a loop that ends there. */
static inline void core_advance(Core *core, const Operation *operation, Outcome outcome) {
    uint32_t next = core->pc + operation->size;
    if (outcome == OUTCOME_JUMP)
        next = core->jump_target;
    if (outcome == OUTCOME_EXIT) {
        core->exited = true;
        return;
    }
    while (next == core->loops[core->loop_depth].end) {
        Loop *loop = &core->loops[core->loop_depth];
        if (--loop->repeats_left) {
            next = loop->start;
            break;
        }
        core->loop_depth--;
    }
    core->pc = next;
}

/* Of the operand in LRM, before the instruction has stepped its base, and without a PE's index. */
static inline uint32_t core_lrm_offset(const Core *core, const Operation *operation) {
    return core->x[operation->lrm.base] + operation->lrm.offset;
}

static inline Tile *core_tile(const Core *core, int pe) {
    return core->tiles[pe / LANES];
}

/* Zeros, for what a run turns out to need. Where the host has no room, that ends the run. */
void *simulator_allocate(Simulator *simulator, size_t bytes, const char *what);

const char *simulator_region_name(const Simulator *simulator, int region);
/* The caller frees the text. `size`, which may be NULL, is 0 where there is no instruction. */
char *simulator_instruction_text(const Simulator *simulator, uint32_t address, int *size);

#endif
