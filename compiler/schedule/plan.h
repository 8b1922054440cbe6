/* What the stages of the back end hand one another. They run in this order:
 *
 *   fuse.c     which nodes one task computes together
 *   layout.c   where in which buffer each tensor lies; makes the jobs
 *   memory.c   which buffers stay in OCM, and every buffer's address
 *   cores.c    each core's share of a job, and what the cores must send one another
 *   cut.c      each share as steps, small enough for what is left of OCM
 *   stream.c   each core's code: the steps, with external DMA running ahead of them
 *   describe.c the regions, ports, tensors and watches of the program file
 *
 * piece.c narrows a task to a part of its space, and step.c stages such a piece in OCM. */
#ifndef COMPILER_SCHEDULE_PLAN_H
#define COMPILER_SCHEDULE_PLAN_H

#include "compiler/code/transfer.h"
#include "compiler/kernels/kernels.h"
#include "compiler/schedule/schedule.h"

enum { MAX_CORES = 64, NOT_SPLIT = -1 };

typedef enum { BUFFER_ACTIVATION, BUFFER_INPUT, BUFFER_OUTPUT, BUFFER_CONSTANT } BufferKind;

struct Buffer {
    BufferKind kind;
    int64_t bytes;
    int first_job, last_job; /* that touch it; -1 for none */
    GArray *fills;           /* Transfer: its padding, with `far` counted from its start */
    GBytes *contents;        /* of a constant */

    bool resident; /* in OCM, at the same address in every core; else in external memory */
    int64_t address;
    GArray *holdings; /* Holding */
};

/* Where a tensor lies, in bytes from the start of a buffer. */
typedef struct {
    Buffer *buffer;
    View view;
} Layout;

/* A part of a resident buffer that one core made, and which of its slices along `axis`, the one
 * with the longest stride, each of the others has been sent. */
typedef struct {
    Operand part;
    int core, axis;
    struct {
        int32_t first, end;
    } sent[MAX_CORES];
} Holding;

/* Part of a resident buffer on its way through external memory, from one core to some others. */
typedef struct {
    Transfer transfer; /* as the sender writes it */
    int sender;
    uint64_t receivers;
} Parcel;

/* A box of a task's space. */
typedef struct {
    int64_t origin[GPNPU_MAX_RANK];
    GpnpuShape shape;
} Box;

/* A task, with its operands' addresses counted from the start of their buffers. */
typedef struct {
    Task *task;
    bool is_copy;
    int split_axis;  /* along which the cores share it, or NOT_SPLIT */
    GArray *parcels; /* Parcel: to be exchanged before it */
    bool needs_barrier;
    GPtrArray *subregions; /* the names that its kernel gives them */
    GHashTable *measures;  /* cut.c's: what the kernel takes for pieces of each shape */
    int region;
    int64_t resident_bytes; /* in use while it runs */
} Job;

/* A piece of a job that runs out of OCM. Its operands in external memory pass through a staging
 * area, from whose start their addresses are counted. */
typedef struct {
    int job;
    bool runs_kernel; /* else it is only transfers, or nothing at all */
    Task piece;
    int64_t staging_bytes, scratch_offset;
    /* With `runs_kernel`, `near` is counted from the staging area. */
    int read_count;
    Transfer reads[TASK_MAX_OPERANDS];
    bool reads_are_ready; /* whether no job makes what they read */
    Transfer write;       /* of 0 bytes for none */

    GBytes *constants;
    int64_t cycles, code_bytes, lrm_bytes;
} Step;

typedef struct {
    const Graph *graph;
    const Arithmetic *arithmetic;
    const GpnpuMachine *machine;
    ScheduleOptions options;
    int cores;   /* that share one inference; any others only attend the barriers */
    int sharers; /* the cores at work on one external link */
    int64_t predicted_cycles;

    GPtrArray *buffers; /* Buffer */
    GArray *jobs;       /* Job */
    Buffer **input_buffers, **output_buffers;

    int64_t resident_bytes;    /* the rest of OCM is for staging and constants */
    int64_t core_stride_bytes; /* of one inference's buffers in external memory */
    int64_t external_bytes;    /* handed out so far */
    GpnpuProgram *program;
    GHashTable *constant_offsets; /* in the program's data, by GBytes */
} Schedule;

static inline Job *schedule_job(const Schedule *schedule, int index) {
    return &g_array_index(schedule->jobs, Job, index);
}

static inline int operand_element_bytes(const Operand *operand) {
    return gpnpu_type_bytes(operand->node->format.type);
}

/* fuse.c */

/* By node index: the nodes of the task that ends in that node, or NULL. */
GPtrArray *fuse_nodes(const Schedule *schedule);

/* layout.c */

void lay_out_jobs(Schedule *schedule, const GPtrArray *groups);
void buffer_free(Buffer *buffer);

/* memory.c */

/* Gives the activations that fit `limit_bytes` a place in OCM. Returns whether all did. */
bool place_resident(Schedule *schedule, int64_t limit_bytes);
void place_external(Schedule *schedule);
/* The external address of these bytes in the program's data, where equal ones lie only once. */
int64_t place_constant(Schedule *schedule, GBytes *contents);

/* piece.c */

Box box_of(const Task *task);
/* Narrows the box to one of `parts` even parts along `axis`, of which the first is the largest. */
void box_take_part(Box *box, int axis, int64_t part, int64_t parts);
Task piece_of(const Task *task, const Box *box);
/* The first byte of its buffer that an operand touches, and the one after the last. */
void operand_span(const Operand *operand, int64_t *first, int64_t *end);

/* step.c */

/* Makes a transfer whose `far` is counted from the start of an external buffer ready to start. */
void aim_at_buffer(Transfer *transfer, const Schedule *schedule, const Buffer *buffer,
                   IsaEngine engine);
/* Plans a step's staging. It has no constants or cycles until it is measured. */
Step step_new(const Schedule *schedule, int job, const Box *box);
bool step_measure(const Schedule *schedule, Step *step, GError **error);
int64_t step_constant_bytes(const Step *step);
void step_clear(Step *step);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Step, step_clear)
/* Writes the kernel's code of a measured step, for a staging area at `staging_address`. */
void step_emit(const Step *step, Builder *builder, int64_t staging_address);
/* What a transfer takes while every core that shares the link uses it too. */
int64_t shared_link_cycles(const Schedule *schedule, const Transfer *transfer);
int64_t fetch_cycles_of(const Schedule *schedule, int64_t bytes);
int64_t step_read_cycles(const Schedule *schedule, const Step *step);

/* cores.c */

bool share_jobs(Schedule *schedule, GError **error);
/* False where the core has nothing to do. */
bool job_share(const Schedule *schedule, const Job *job, int core, Box *box);

/* cut.c */

/* Adds the cycles that the first core's share is predicted to take, external traffic included. */
bool price_job(const Schedule *schedule, int job, double *cycles, GError **error);
/* Appends at least one Step. */
bool cut_job(const Schedule *schedule, int job, int core, GArray *steps, GError **error);

/* stream.c */

void write_exit(Builder *builder);
bool write_stream(Schedule *schedule, int core, const GArray *steps, GByteArray *code,
                  GError **error);

/* describe.c */

/* For people: the model's name of what the job computes. The caller frees it. */
char *job_name(const Job *job);
/* Puts the job's node and kernel before the error's message, and returns false. */
bool job_blame(const Job *job, GError **error);
void describe_regions(Schedule *schedule);
void describe_tensors(Schedule *schedule);
/* Lists the watches of a finished builder, at their offsets in the code. */
void describe_watches(Schedule *schedule, const Builder *builder);
/* Once the code has its address, moves them there. */
void describe_watches_placed(GpnpuProgram *program);

#endif
