/* The tile IR: buffers, and for each core a list of statements. docs/back-end.md has its text.
 *
 * A program starts as kernel calls on whole tensors. Tiling turns each into loops, copies and calls
 * of bodies, which still mean what they would one after the other. Pipelining then makes the copies
 * asynchronous, and only from there on are there waits. */
#ifndef COMPILER_TILE_PROGRAM_H
#define COMPILER_TILE_PROGRAM_H

#include "compiler/tile/body.h"
#include "compiler/tile/call.h"

enum { TILE_MAX_DEPTH = 12, TILE_MAX_CORES = 64 };

/* The bytes by which a place moves for each index of the loops around it, the innermost first. */
typedef struct {
    int32_t bytes[TILE_MAX_DEPTH];
} Steps;

/* A place in a buffer. */
typedef struct {
    Buffer *buffer;
    int64_t offset;
    const Steps *steps; /* NULL where it never moves */
} Reference;

/* Goes through `extent` indices, `step` at a time. A last tile that is short is rounded up to whole
 * grains, and steps back as far as that needs. */
typedef struct {
    int64_t extent, step, grain;
    GArray *statements;
} Loop;

/* A transfer's shape, which the program holds only once. */
typedef struct Shape {
    Transfer transfer;
    Burst burst;
    const struct Shape *full; /* the same with no ragged axis */
} Shape;

typedef struct {
    IsaEngine engine;
    int unfinished; /* hardware transfers */
} Wait;

/* Every PE takes `count` runs from its neighbour, to the same runs `distance_bytes` further on. The
 * PEs that have none among the first `pes` rows or columns take the pattern instead. */
typedef struct {
    int64_t direction; /* ISA_VNORTH to ISA_VWEST: where the neighbour is */
    int64_t pes, pattern;
    int64_t run_bytes, count, pitch_bytes, distance_bytes;
} Shift;

typedef enum {
    STATEMENT_KERNEL,
    STATEMENT_LOOP,
    STATEMENT_COPY, /* its references are NEAR and FAR; a fill has no near buffer */
    STATEMENT_WAIT,
    STATEMENT_CALL, /* with a reference for each of the body's parameters */
    STATEMENT_SHIFT,
    STATEMENT_REGION,
    STATEMENT_BARRIER, /* the cores meet, and see one another's writes to external memory */
    STATEMENT_WARM,    /* a stream's later steps start here */
} StatementKind;

enum { NEAR, FAR, SIDES };

typedef struct {
    StatementKind kind;
    int reference_count;
    Reference *references;
    union {
        KernelCall *kernel;
        Loop *loop;
        const Shape *shape;
        Wait wait;
        const Body *body;
        const Shift *shift;
        int region;
    };
} Statement;

/* What a kernel chose, for people. The dataflow is NULL where it had no choice. */
typedef struct {
    const char *dataflow;
    char tile[64];
    int64_t cycles;       /* that it was chosen by, or 0 where it had no rival */
    char runners_up[256]; /* with theirs */
} PlanWords;

/* A part of the program that the profile counts apart. */
typedef struct {
    char *name;
    const KernelCall *call;       /* the whole of it, or NULL */
    bool is_part;                 /* that a user's kernel has named */
    bool is_repeated;             /* every core computes all of it */
    bool lies_whole;              /* its result does, when it ends */
    int64_t lrm_bytes, ocm_bytes; /* the most in use */
    PlanWords plan;
} Region;

typedef struct {
    const GpnpuMachine *machine;
    int sharers;       /* the cores that are at work on one external link */
    bool asynchronous; /* whether it has been pipelined */
    GPtrArray *buffers;
    GArray *regions;
    int core_count;
    GArray *cores[TILE_MAX_CORES]; /* Statement */

    /* What it owns, of all that statements point to. */
    GHashTable *shapes, *bodies;
    GPtrArray *calls, *lists, *allocations;
} TileProgram;

#define EACH_STATEMENT(statement, statements)                                                      \
    for (Statement *statement = (Statement *)(statements)->data,                                   \
                   *statement##_end = statement ? statement + (statements)->len : NULL;            \
         statement != statement##_end; statement++)

#define EACH_BUFFER(buffer, program)                                                               \
    for (Buffer **buffer##_at = (Buffer **)(program)->buffers->pdata, *buffer = NULL;              \
         buffer##_at && (buffer = *buffer##_at); buffer##_at++)

/* It has one core, with no statements. */
TileProgram *tile_program_new(const GpnpuMachine *machine);
void tile_program_free(TileProgram *program);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TileProgram, tile_program_free)

/* All that these return lives as long as the program. */
void *tile_program_copy(TileProgram *program, const void *data, size_t bytes);
GArray *tile_program_list(TileProgram *program);
Buffer *tile_program_buffer(TileProgram *program, const char *name, Memory memory, Role role,
                            int64_t bytes);
const Shape *tile_program_shape(TileProgram *program, const Transfer *transfer);
/* Takes a measured body, and returns it or its equal. */
const Body *tile_program_body(TileProgram *program, Body *body);
/* Takes the name, and returns the region's index. */
int tile_program_region(TileProgram *program, Region region);
/* The set of those that its statements name. */
GHashTable *tile_program_named_buffers(const TileProgram *program);
/* Frees the others, but for ports, placed constants, what is resident, and what a region describes.
 */
void tile_program_drop_unused(TileProgram *program);

/* Takes the call. */
Statement statement_kernel(TileProgram *program, KernelCall *call);
Statement statement_loop(TileProgram *program, int64_t extent, int64_t step, int64_t grain);
Statement statement_copy(TileProgram *program, const Transfer *transfer, Reference near,
                         Reference far);
Statement statement_call(TileProgram *program, const Body *body, const Reference *arguments);
Statement statement_shift(TileProgram *program, const Shift *shift, Reference source);

static inline void statements_add(GArray *statements, Statement statement) {
    g_array_append_val(statements, statement);
}

static inline Statement *statement_at(const GArray *statements, size_t index) {
    return &g_array_index(statements, Statement, index);
}

static inline Reference reference_to(Buffer *buffer, int64_t offset) {
    return (Reference){buffer, offset, NULL};
}

static inline int64_t loop_iterations(const Loop *loop) {
    return (loop->extent + loop->step - 1) / loop->step;
}

/* Calls `visit` for each buffer that a statement names, within loops too, in order. */
typedef void BufferVisit(void *user, Buffer *buffer, Use use);
void statement_each_buffer(const Statement *statement, BufferVisit *visit, void *user);
/* What a statement that is no loop or kernel call does with one of its references. */
Use statement_use(const Statement *statement, int reference);

/* Calls `visit` for every statement but loops, as often and in the order that they run. It gets
 * one whose references and shape are those of the present iteration, and that lasts only until it
 * returns, and the statement as it stands in the program. */
typedef void StatementVisit(void *user, const Statement *instance, const Statement *source);
void statements_run(TileProgram *program, const GArray *statements, StatementVisit *visit,
                    void *user);

#endif
