/* An inner body: the code that every PE runs on one tile. Its operands are in LRM, or come over the
 * bus, and it gets the address of each in a scalar register, which it may change. */
#ifndef COMPILER_TILE_BODY_H
#define COMPILER_TILE_BODY_H

#include "compiler/arithmetic/alu.h"

typedef enum {
    ITEM_INSTRUCTION,
    ITEM_LOOP,    /* to the matching ITEM_END, `number` times */
    ITEM_SKIP,    /* past the matching ITEM_END, if the branch in `instruction` is taken */
    ITEM_ROUTINE, /* defines routine `number`, up to the matching ITEM_END */
    ITEM_END,
    ITEM_CALL,  /* of routine `number` */
    ITEM_LABEL, /* only has its marks */
} ItemKind;

/* Names by which an instruction is found once it is encoded: as one that is watched, and as one
 * that puts a result in LRM. Each is 0 for none. */
typedef struct {
    int watched, result;
} Marks;

/* An instruction, or a mark of structured control flow. Offsets are worked out only when items are
 * encoded, so they may be moved and dropped freely. */
typedef struct {
    ItemKind kind;
    int64_t number;
    IsaInstruction instruction;
    Marks marks;
} Item;

static inline bool item_opens_block(const Item *item) {
    return item->kind == ITEM_LOOP || item->kind == ITEM_SKIP || item->kind == ITEM_ROUTINE;
}

/* An instruction whose clamps count as saturation. */
typedef struct {
    Watch watch;
    GArray *entries; /* GpnpuWatchEntry, where it looks up a table of results; else NULL */
    Marks marks;
    int sharing_pes; /* unless 0, it counts only in the last of each run of so many PEs */
    int region;      /* once the body is part of a core's code */
} Site;

/* An empty array of Site, which holds references to their entries. */
GArray *sites_new(void);
void sites_add(GArray *sites, Site site);

typedef enum { USE_READS = 1, USE_WRITES = 2, USE_BOTH = 3 } Use;

/* The body touches only the bytes from `low` up to `end`, counted from x[number]. */
typedef struct {
    int number;
    Use use;
    int64_t low, end;
} Parameter;

enum { BODY_MAX_PARAMETERS = 20, BODY_MAX_HEIGHT = 8 };

typedef struct {
    const char *name; /* static, or interned */
    int parameter_count;
    Parameter parameters[BODY_MAX_PARAMETERS];
    GArray *items, *sites;
    int mark_count;
    /* What its items do not show: loops that depend on the data, and waits for DMA of its own,
     * which only a body whose addresses depend on the data starts. */
    int64_t hidden_cycles;

    /* From body_measure. */
    int64_t cycles, code_bytes;
    int height;       /* how deep its loops nest */
    uint32_t scalars; /* a bit for each x register that it may change */
    bool starts_copies;
} Body;

Body *body_new(const char *name);
void body_free(Body *body);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Body, body_free)

void body_measure(const GpnpuMachine *machine, Body *body);
/* Equal for bodies of which either can stand for the other. */
GBytes *body_key(const Body *body);

#endif
