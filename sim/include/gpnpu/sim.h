/* The simulator: runs a program file, and says what it computed and where its cycles went.
 *
 * A GpnpuSimulator serves any number of runs, each of which starts cold unless it is a later step
 * of a stream. It belongs to one thread at a time; simulators on different threads may share one
 * GpnpuProgram. */
#ifndef GPNPU_SIM_H
#define GPNPU_SIM_H

#include <gpnpu/base.h>
#include <gpnpu/machine.h>
#include <gpnpu/program.h>
#include <gpnpu/technology.h>

/* What an instruction waits for, beyond the cycles for which it holds the pipeline itself. */
typedef enum {
    GPNPU_STALL_RESULT,       /* an earlier instruction's result: compute */
    GPNPU_STALL_BRANCH,       /* the pipeline refills after a taken branch: compute */
    GPNPU_STALL_SCALAR_LOAD,  /* a scalar load from OCM: data_ocm */
    GPNPU_STALL_BUS,          /* the broadcast bus restarts or is too slow: data_ocm */
    GPNPU_STALL_ARRAY_DMA,    /* a wait, or a full queue: data_ocm */
    GPNPU_STALL_EXTERNAL_DMA, /* a wait, or a full queue: data_external */
    GPNPU_STALL_FETCH,        /* an instruction cache miss: data_external */
    GPNPU_STALL_BARRIER,      /* other cores, at a barrier or after the exit: data_external */
    GPNPU_STALL_COUNT
} GpnpuStall;

/* The classes of the instruction mix. */
typedef enum {
    GPNPU_MIX_SCALAR,  /* scalar arithmetic, loads and stores */
    GPNPU_MIX_CONTROL, /* branches, jumps, loops, regions, barriers, host calls */
    GPNPU_MIX_DMA,     /* setting up, starting and awaiting transfers; bus seeks */
    GPNPU_MIX_MAC,
    GPNPU_MIX_ALU,       /* all other array arithmetic */
    GPNPU_MIX_LRM,       /* array loads and stores */
    GPNPU_MIX_NEIGHBOUR, /* moves between PEs */
    GPNPU_MIX_COUNT
} GpnpuMix;

typedef enum {
    GPNPU_DMA_LOAD,  /* OCM to LRM */
    GPNPU_DMA_STORE, /* LRM to OCM */
    GPNPU_DMA_READ,  /* external memory to OCM */
    GPNPU_DMA_WRITE, /* OCM to external memory */
    GPNPU_DMA_COUNT
} GpnpuDmaEngine;

/* Lower-case identifiers, such as "data_ocm", "array_dma" and "load". */
const char *gpnpu_category_name(GpnpuCategory category);
const char *gpnpu_stall_name(GpnpuStall stall);
const char *gpnpu_dma_engine_name(GpnpuDmaEngine engine);

/* Sums over some stretch of a run. A transfer counts where it was started. */
typedef struct {
    int64_t cycles[GPNPU_CATEGORY_COUNT];
    int64_t stall_cycles[GPNPU_STALL_COUNT]; /* a part of `cycles` */
    int64_t instructions;
    int64_t mix[GPNPU_MIX_COUNT]; /* adds up to `instructions` */
    int64_t products;             /* that the MACs of all PEs formed, whatever their width */
    int64_t narrow_products;      /* the same in int8 x int8 products, so a wider one counts more */
    int64_t multiplier_cycles; /* of all PEs, in multiplies, requantising, divides and functions */

    int64_t dma_transfers[GPNPU_DMA_COUNT];
    int64_t dma_bytes[GPNPU_DMA_COUNT]; /* written, so with fills */
    int64_t dma_busy_cycles[GPNPU_DMA_COUNT];
    int64_t bus_bytes;

    /* The traffic at each level, summed over all PEs, the pipeline and the DMA engines. A quarter
     * of read plus written bytes is the number of 32-bit transfers that energy is counted in. */
    int64_t register_bytes; /* read and written */
    int64_t lrm_read_bytes, lrm_write_bytes;
    int64_t ocm_read_bytes, ocm_write_bytes;
    int64_t external_read_bytes, external_write_bytes; /* by DMA */
    int64_t fetch_bytes;                               /* read from external memory as code */

    /* The cycles that conflicts for banks of OCM added to transfers and to scalar accesses. Like
     * the engines' busy time, they cost the pipeline only where it has to wait. */
    int64_t bank_wait_cycles;
} GpnpuCounters;

int64_t gpnpu_counters_total_cycles(const GpnpuCounters *counters);
/* The energy of what was counted, on one core or summed over several, with the leakage of each
 * core for its cycles. The machine is the one that ran. */
GpnpuEnergy gpnpu_counters_energy(const GpnpuCounters *counters, const GpnpuTechnology *technology,
                                  const GpnpuMachine *machine);

/* One core's time in one region. A core is in region 0 until it enters another. */
typedef struct {
    int core;
    int region;                     /* the index in the program file */
    int64_t start_cycle, end_cycle; /* from its first entry to its last exit */
    GpnpuCounters counters;
} GpnpuRegionProfile;

/* One stay of a core in a region. */
typedef struct {
    int core, region;
    int64_t start_cycle, end_cycle;
} GpnpuSpan;

/* A run records each core's first so many. The counters include the rest. */
enum { GPNPU_MAX_SPANS = 4096, GPNPU_MAX_TRANSFERS = 1 << 20 };

/* All executions of the instruction at one address, by one core in one region. */
typedef struct {
    int core, region;
    uint32_t address;
    int64_t executions;
    int64_t cycles[GPNPU_CATEGORY_COUNT];    /* its own and its stalls */
    int64_t stall_cycles[GPNPU_STALL_COUNT]; /* a part of `cycles` */
} GpnpuInstructionProfile;

typedef struct {
    int core, region;
    uint32_t address; /* of the instruction that started it */
    GpnpuDmaEngine engine;
    bool fill;
    int64_t bytes;
    int64_t issue_cycle;            /* when it was queued */
    int64_t start_cycle, end_cycle; /* when its engine worked on it */
    int64_t wait_cycles;            /* for which the pipeline stood still while it ran */
} GpnpuTransfer;

typedef struct {
    char *name;
    GpnpuTensor *tensor; /* decoded to float */
} GpnpuCapture;

/* The values of one tensor that lay beyond the end of its format. A clamp that the model itself
 * asks for, such as a ReLU, is no saturation. */
typedef struct {
    char *tensor;
    int region; /* that computed them, or -1 for an input that the host clipped */
    int64_t count;
    double noise; /* the estimated power of the error that it gave the outputs, over theirs */
} GpnpuSaturation;

/* What a run that reached its exit gives back. To keep a tensor, take it and leave NULL. */
typedef struct {
    int exit_status;      /* of the lowest-numbered core whose status is not 0 */
    int64_t total_cycles; /* until the last core has exited */
    int core_count;
    GpnpuCounters counters; /* summed over the cores; each core's cycles add up to total_cycles */

    int output_count;
    GpnpuTensor **outputs; /* in the order of the program file */
    /* Input elements more than a step outside the range of their format, which were saturated. */
    int64_t clipped_inputs;
    int saturation_count;
    GpnpuSaturation *saturations; /* the noisiest first */
    bool saturated;               /* enough to matter: the outputs cannot be trusted */

    int region_count;
    GpnpuRegionProfile *regions; /* those with any cycles, by core and then by region */
    int span_count;
    GpnpuSpan *spans; /* by core and then by time */

    /* Each of the rest is empty unless the options ask for it. */
    int64_t instruction_count;
    GpnpuInstructionProfile *instructions; /* by core, region and address */
    int64_t transfer_count;
    GpnpuTransfer *transfers; /* by core, in the order of issue */
    int capture_count;
    GpnpuCapture *captures;

    int64_t step; /* how many steps of its stream came before; it is warm unless this is 0 */
} GpnpuRun;

void gpnpu_run_free(GpnpuRun *run);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GpnpuRun, gpnpu_run_free)

/* All engines and back ends give the same results. The fast engine estimates the conflicts for
 * banks, and with ocm_banks = ideal has exactly the counters of the stepping one. */
typedef enum {
    GPNPU_ENGINE_FAST,
    GPNPU_ENGINE_STEPPING, /* every unit, one cycle at a time: the oracle for the fast one */
    GPNPU_ENGINE_RTL,      /* the hardware's own description, where it has been built */
} GpnpuEngine;

typedef enum {
    GPNPU_BACKEND_BEST, /* the fastest that this host has */
    GPNPU_BACKEND_PLAIN,
    GPNPU_BACKEND_AVX2,
    GPNPU_BACKEND_AVX512_VNNI,
    GPNPU_BACKEND_COUNT
} GpnpuBackend;

/* "best", "plain", "avx2" or "avx512-vnni". */
const char *gpnpu_backend_name(GpnpuBackend backend);
bool gpnpu_backend_parse(const char *name, GpnpuBackend *backend, GError **error);
bool gpnpu_backend_available(GpnpuBackend backend);
GpnpuBackend gpnpu_backend_best(void);

/* One executed instruction. */
typedef struct {
    int core, region;
    uint32_t address;
    const char *text;    /* its disassembly */
    int64_t start_cycle; /* when its turn came */
    int64_t cycles;      /* until the next one's turn, so with its stalls */
    int64_t stall_cycles[GPNPU_STALL_COUNT];
} GpnpuTraceEvent;

typedef enum {
    GPNPU_PLACE_X,
    GPNPU_PLACE_V,
    GPNPU_PLACE_PREDICATE,
    GPNPU_PLACE_LRM,
    GPNPU_PLACE_OCM,
} GpnpuPlace;

typedef struct {
    GpnpuPlace place;
    int pe;           /* -1 for the scalar core */
    uint32_t address; /* a register's number, an offset in LRM or an address in OCM */
    int bytes;        /* 1, 2 or 4 */
    uint32_t value;   /* of those bytes; a predicate is 0 or 1 */
} GpnpuWrite;

/* An entry of the commit log: an instruction and what it wrote, the scalar core's writes first and
 * then PE by PE. A comparison lists every PE's predicate. What a transfer moves is not listed. */
typedef struct {
    int core, region;
    uint32_t address;
    const char *text; /* its disassembly */
    int64_t cycle;    /* in which it issued */
    int write_count;
    const GpnpuWrite *writes;
} GpnpuCommit;

/* More than this in one transfer, or in one call to print, is a fault. */
enum { GPNPU_MAX_TRANSFER_BYTES = 1 << 30, GPNPU_MAX_PRINT_BYTES = 1 << 16 };

#define GPNPU_DEFAULT_CYCLE_LIMIT INT64_C(2000000000)

/* All zeros, like NULL, asks for a plain run at full speed. */
typedef struct {
    GpnpuEngine engine;
    GpnpuBackend backend;
    int64_t cycle_limit;  /* 0 for GPNPU_DEFAULT_CYCLE_LIMIT */
    bool check_unwritten; /* fault on reading LRM or OCM that nothing has written */

    bool record_instructions;
    bool record_transfers;
    /* The tensors to capture, each at the end of its region: a NULL-terminated list of names
     * from the program file, or all that it lists. */
    const char *const *capture;
    bool capture_all;

    /* Hears of each instruction that starts in [trace_from_cycle, trace_to_cycle) and in a region
     * named `trace_region`. 0 for the end, and NULL for the region, set no limit. */
    void (*trace)(void *user, const GpnpuTraceEvent *event);
    const char *trace_region;
    int64_t trace_from_cycle, trace_to_cycle;

    /* Receives what the program prints, which may be any bytes. */
    void (*print)(void *user, const char *bytes, size_t length);
    void *user; /* for `trace`, `print` and `commit` */

    /* Hears the cycles so far, as stage "simulate", every 2^18 cycles of a core, and may cancel. */
    const GpnpuObserver *observer;

    /* Hears of every instruction, in each core's order. The entry lasts only for the call. */
    void (*commit)(void *user, const GpnpuCommit *commit);
    bool lockstep; /* with GPNPU_ENGINE_RTL, stop at the first write that differs from ours */

    /* Runs a stream's next step, on what the last run left. That run must have finished, with the
     * same `check_unwritten`, and on the RTL if and only if this one is. */
    bool warm;
    /* Outputs that are states stay NULL in the run, which spares the host reading them. */
    bool leave_states;
} GpnpuRunOptions;

typedef struct GpnpuSimulator GpnpuSimulator;

/* `program` must outlive the simulator. `machine` is NULL for the one that the program was
 * compiled for, or one that differs from that only in timing. Where the host lacks the
 * memory, this and a run fail with GPNPU_ERROR_CAPACITY. */
GpnpuSimulator *gpnpu_simulator_new(const GpnpuProgram *program, const GpnpuMachine *machine,
                                    GError **error);
void gpnpu_simulator_free(GpnpuSimulator *simulator);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GpnpuSimulator, gpnpu_simulator_free)

/* Runs the program on one tensor for each of its inputs, in the order of the program file. Only
 * the number of elements of each must match, and a frozen one must have its compiled values. A
 * fault is a GPNPU_ERROR_FAULT that names the instruction, its address and the region; the
 * simulator stays usable.
 *
 * A state of a stream may be NULL, for zeros. A warm step ignores those that it is given.
 *
 * With GPNPU_CORES_BATCH, `inputs` holds one such set for each core that is to work, core by core,
 * and the run has as many sets of outputs. */
GpnpuRun *gpnpu_simulator_run(GpnpuSimulator *simulator, const GpnpuTensor *const *inputs,
                              int input_count, const GpnpuRunOptions *options, GError **error);

/* How many steps have finished since the last cold start; 0 once one has faulted. */
int64_t gpnpu_simulator_steps(const GpnpuSimulator *simulator);
/* A state as the last step left it, in its input's shape. Like a debugger's read, this takes no
 * cycles. `feed` is an index among the program's. */
GpnpuTensor *gpnpu_simulator_read_state(const GpnpuSimulator *simulator, int feed, GError **error);

/* The same run in stretches. Starting leaves it before its first instruction; whatever the options
 * point to must last until it is finished. Starting or running again abandons it. */
bool gpnpu_simulator_start(GpnpuSimulator *simulator, const GpnpuTensor *const *inputs,
                           int input_count, const GpnpuRunOptions *options, GError **error);
/* Goes on until `instructions` more have ended, on all cores together, or `cycles` more have
 * passed, or the run is over; 0 sets no limit. The fast engine stops only between instructions, so
 * may pass the cycle. The stepping one stops only between cycles, so on several cores may pass the
 * count. False after a fault. */
bool gpnpu_simulator_advance(GpnpuSimulator *simulator, int64_t instructions, int64_t cycles,
                             GError **error);
/* How far the foremost core has come. */
int64_t gpnpu_simulator_cycle(const GpnpuSimulator *simulator);
bool gpnpu_simulator_has_exited(const GpnpuSimulator *simulator);
/* Runs whatever is left, and gives what gpnpu_simulator_run would have. */
GpnpuRun *gpnpu_simulator_finish(GpnpuSimulator *simulator, GError **error);

/* A run under GDB's remote protocol, stopped before its first instruction. Cores are threads. */
typedef struct GpnpuDebugger GpnpuDebugger;

/* The simulator, and whatever the options point to, are the debugger's until it is freed. */
GpnpuDebugger *gpnpu_debugger_new(GpnpuSimulator *simulator, const GpnpuTensor *const *inputs,
                                  int input_count, const GpnpuRunOptions *options, GError **error);
void gpnpu_debugger_free(GpnpuDebugger *debugger);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(GpnpuDebugger, gpnpu_debugger_free)

/* Listens on 127.0.0.1 and returns the port, or -1. Port 0 takes any free one. */
int gpnpu_debugger_listen(GpnpuDebugger *debugger, int port, GError **error);
/* After listening, serves one connection until GDB detaches, kills the program or goes away. */
bool gpnpu_debugger_serve(GpnpuDebugger *debugger, GError **error);
/* Runs whatever is left of the program. Fails if it faulted, or with GPNPU_ERROR_CANCELLED if GDB
 * killed it. */
GpnpuRun *gpnpu_debugger_finish(GpnpuDebugger *debugger, GError **error);

#endif
