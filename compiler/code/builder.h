/* What kernels write their code with: instructions, loops, registers, LRM and constants.
 *
 * A builder holds a list of items, which are instructions and the marks of structured control flow.
 * Offsets are worked out only when the list is encoded, so passes may move and drop items freely.
 * Running out of anything is sticky: the builder keeps the first such error and hands out harmless
 * values, so a kernel need not check each call. */
#ifndef COMPILER_CODE_BUILDER_H
#define COMPILER_CODE_BUILDER_H

#include "compiler/arithmetic/alu.h"
#include "isa/integer.h"

#include <gpnpu/machine.h>

enum {
    WORD_BYTES = 4,
    BUILDER_MAX_PES = 1024,
    REQUANTISER_WORDS = sizeof(IsaRequantiser) / WORD_BYTES,
};

/* The back end's optimisations. Only the two that are ArithmeticOptions change a result. */
typedef enum {
    TUNE_FUSE_MAPS = 1 << 0,     /* one kernel for a tree of maps */
    TUNE_IN_PLACE = 1 << 1,      /* producers write straight into a concat or pad */
    TUNE_SPREAD = 1 << 2,        /* the cost model picks how a layer spreads over the PEs */
    TUNE_KEEP_IN_LRM = 1 << 3,   /* a pointwise layer reads its input where it was made */
    TUNE_SKIP_ZEROS = 1 << 4,    /* leading and trailing zero weights are not multiplied */
    TUNE_TABLES = 1 << 5,        /* functions by table lookup */
    TUNE_DOUBLE_BUFFER = 1 << 6, /* array DMA overlaps compute */
    TUNE_PREFETCH = 1 << 7,      /* external DMA overlaps compute */
    TUNE_REORDER = 1 << 8,       /* instructions are scheduled around latencies */
    TUNE_ALL = (1 << 9) - 1,
} Tuning;

typedef enum {
    ITEM_INSTRUCTION,
    ITEM_LOOP,    /* to the matching ITEM_END, `number` times */
    ITEM_SKIP,    /* past the matching ITEM_END, if the branch in `instruction` is taken */
    ITEM_ROUTINE, /* defines routine `number`, up to the matching ITEM_END */
    ITEM_END,
    ITEM_CALL,     /* of routine `number` */
    ITEM_VERBATIM, /* an instruction of finished code, which no pass may move */
} ItemKind;

/* Names by which an instruction is found once it is encoded: as one that is watched, and as one
 * that puts a result in LRM. Each is 0, or from builder_mark. */
typedef struct {
    int watched, result;
} Marks;

typedef struct {
    Watch watch;
    GArray *entries; /* GpnpuWatchEntry, of a table; else NULL */
} BuilderWatch;

typedef struct {
    int watch;   /* its index in the builder */
    Marks marks; /* as in a GpnpuWatchSite */
} BuilderSite;

typedef struct {
    ItemKind kind;
    int64_t number;
    IsaInstruction instruction;
    Marks marks;
} Item;

static inline bool item_opens_block(const Item *item) {
    return item->kind == ITEM_LOOP || item->kind == ITEM_SKIP || item->kind == ITEM_ROUTINE;
}

typedef struct Builder {
    const GpnpuMachine *machine;
    unsigned tuning; /* Tuning */
    GArray *items;
    GError *error;

    GByteArray *constants;
    int64_t constants_address;
    int64_t scratch_address, scratch_bytes;
    int64_t lrm_bytes, peak_lrm_bytes; /* set `lrm_bytes` back to free the latest buffers */
    uint32_t taken_x, taken_v;
    int routine_count;

    int64_t predicted_cycles; /* the kernel adds its own estimate, without instruction fills */
    int region;               /* of the task */
    GPtrArray *subregions;    /* their names */

    GArray *watches, *sites; /* BuilderWatch and BuilderSite */
    GArray *mark_offsets;    /* uint32_t, by mark: in the code, once it is finished; 0 for none */
    uint64_t
        stored_pes[BUILDER_MAX_PES / 64]; /* a bit for each PE that some transfer stores from */
} Builder;

/* Scalar registers that builder_take_x never gives out. */
enum {
    BUILDER_RETURN = 1,
    BUILDER_CORE_OFFSET = 2, /* the scheduler's */
    BUILDER_SPARE = 3,       /* 3 and 4: any builder call but builder_emit may change them */
    BUILDER_PRIVATE = 5,
    BUILDER_COUNTERS = 26, /* 26 to 31 count the loops that the hardware cannot */
};

/* x[target] = x[source] + value, for a value of 12 bits. */
IsaInstruction instruction_adding(int target, int source, int32_t value);
/* The one or two instructions that make x[target] = value. Returns how many. */
int instructions_for_constant(int target, int32_t value, IsaInstruction instructions[2]);

Builder *builder_new(const GpnpuMachine *machine, unsigned tuning);
void builder_free(Builder *builder);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Builder, builder_free)

/* Keeps a GPNPU_ERROR_CAPACITY, unless there is an error already. */
void builder_fail(Builder *builder, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Returns false, and hands over the builder's error, where it has one. */
bool builder_check(Builder *builder, GError **error);

int builder_take_x(Builder *builder);
/* The first of `count` consecutive v registers. */
int builder_take_v(Builder *builder, int count);
void builder_release_x(Builder *builder, int number);

/* The offset of a new word-aligned buffer in every PE's LRM. An overflow names `name`. */
int32_t builder_lrm(Builder *builder, int64_t bytes, const char *name);
/* The word-aligned OCM address at which a copy of `data` lies when the kernel starts. */
int64_t builder_constant(Builder *builder, const void *data, int64_t bytes);
/* The address of word-aligned OCM that is the kernel's to write while it runs. */
int64_t builder_scratch(Builder *builder, int64_t bytes);

/* Cycles from here on go to a region "TASK/name", or back to the task's own for NULL. */
void builder_region(Builder *builder, const char *name);

void builder_emit(Builder *builder, IsaInstruction instruction);
void builder_emit_watched(Builder *builder, IsaInstruction instruction, Watch watch);
/* d = a OP b; a unary operation takes ISA_NO_OPERAND for a. */
void builder_operate(Builder *builder, IsaOpcode opcode, IsaOperand d, IsaOperand a, IsaOperand b);
#define ISA_NO_OPERAND ((IsaOperand){.kind = ISA_NONE})
/* x[target] = x[source] + value, for any 32-bit value. Source 0 loads a constant. */
void builder_add(Builder *builder, int target, int source, int64_t value);
void builder_seek(Builder *builder, int base, int64_t offset);
void builder_bounds(Builder *builder, int32_t low, int32_t high);
/* Until at most `unfinished` of the engine's transfers are. */
void builder_wait(Builder *builder, IsaEngine engine, int unfinished);

/* Loops nest freely, with any count from 0. The innermost two levels use the hardware's; the others
 * cost 6 cycles a turn. A call counts as the loops of its routine. */
void builder_loop(Builder *builder, int64_t count);
/* Skips to the matching end if `branch` (ISA_BEQ...) on x[a] and x[b] is taken. */
void builder_skip_if(Builder *builder, IsaOpcode branch, int a, int b);
/* Defines a routine, at the outermost level and before its calls. It may not call another, or use
 * DMA. A call costs 8 cycles. */
int builder_routine(Builder *builder);
void builder_end(Builder *builder);
void builder_call(Builder *builder, int routine);

/* watches.c */

/* An empty array of BuilderWatch, which owns their entries. */
GArray *builder_watches_new(void);
int builder_mark(Builder *builder);
/* Watches the instruction that will have `mark`, and returns the index of that site. `entries` is
 * NULL, or those of a table. */
int builder_watch(Builder *builder, int mark, Watch watch, GArray *entries);
/* Of a finished builder: a new array of GpnpuWatchSite, with offsets in the code. */
GArray *builder_watch_sites(const Builder *builder, int watch);
/* As a GpnpuWatch names them. The caller frees the text. */
char *builder_busy_pes(const Builder *builder);

#endif
