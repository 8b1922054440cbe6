/* A buffer of the tile IR: bytes in one memory. */
#ifndef COMPILER_TILE_BUFFER_H
#define COMPILER_TILE_BUFFER_H

#include "compiler/tile/transfer.h"

typedef enum { MEMORY_UNPLACED, MEMORY_EXTERNAL, MEMORY_OCM, MEMORY_LRM, MEMORY_COUNT } Memory;

typedef enum {
    ROLE_TENSOR, /* passes from one kernel call to others */
    ROLE_INPUT,
    ROLE_OUTPUT,
    ROLE_CONSTANT,
    ROLE_TRANSIENT, /* lives within one kernel call */
    ROLE_RESIDENT,  /* lives on from one step of a stream to the next */
    ROLE_SPAN,      /* is other buffers that lie side by side, so that one copy can fill them */
    ROLE_COUNT
} Role;

/* The axes of an image. A unit is a channel, or a group of them. */
enum { ROWS, COLUMNS, UNITS, IMAGE_AXES = UNITS, PE_AXES };

/* How an image lies over the PEs. Each of pes[ROWS] x pes[COLUMNS] x pes[UNITS] holds its `share`
 * of every axis, within a halo of its neighbours' pixels or of padding. */
typedef struct {
    int64_t pes[PE_AXES], share[PE_AXES];
    int64_t pitch_bytes[PE_AXES];
    int64_t before[IMAGE_AXES], after[IMAGE_AXES];
    int64_t padding; /* as a fill's pattern */
} Distribution;

/* A part of a padded tensor that no kernel writes. */
typedef struct {
    int64_t offset;
    Transfer fill; /* of which only the far side counts */
} Border;

enum { NO_ADDRESS = -1, BUFFER_ALIGNMENT = 16, BUFFER_MAX_SLOTS = 5 };

typedef struct {
    const char *name; /* only for people; the graph's, static, or interned */
    Memory memory;
    Role role;
    int64_t bytes;
    /* With more than one, each new filling goes to the next, so that it can overlap the use of the
     * last. The pipeliner makes that explicit in offsets. */
    int slots;
    int64_t address;           /* in the machine's address space, or NO_ADDRESS */
    GBytes *contents;          /* of a constant */
    GArray *borders;           /* Border, or NULL */
    Distribution distribution; /* of a tensor in LRM; a transient has only its `pes` */
} Buffer;

/* From one slot to the next. */
static inline int64_t buffer_slot_bytes(const Buffer *buffer) {
    int64_t alignment = buffer->memory == MEMORY_LRM ? WORD_BYTES : BUFFER_ALIGNMENT;
    return (buffer->bytes + alignment - 1) / alignment * alignment;
}

static inline int64_t buffer_all_bytes(const Buffer *buffer) {
    return buffer->slots * buffer_slot_bytes(buffer);
}

/* The addresses from `start` up to `end`. */
typedef struct {
    int64_t start, end;
} Span;

static inline Span memory_span(const GpnpuMachine *machine, Memory memory) {
    if (memory == MEMORY_LRM)
        return (Span){0, machine->lrm_size};
    if (memory == MEMORY_OCM)
        return (Span){ISA_OCM_BASE, ISA_OCM_BASE + (int64_t)machine->ocm_size};
    return (Span){ISA_EXTERNAL_BASE, ISA_EXTERNAL_BASE + (int64_t)GPNPU_PROGRAM_MAX_BYTES};
}

static inline const char *memory_name(Memory memory) {
    return memory == MEMORY_LRM ? "LRM" : memory == MEMORY_OCM ? "OCM" : "external memory";
}

#endif
