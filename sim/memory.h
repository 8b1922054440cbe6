/* OCM, external memory or the PE array: large, mostly untouched, and wanted back as it was before
 * each run. The host provides pages only when they are used, and a reset clears only those that
 * were written. */
#ifndef SIM_MEMORY_H
#define SIM_MEMORY_H

#include "sim/footprint.h"

enum { MEMORY_PAGE_BYTES = 1 << 16 };

typedef struct {
    uint8_t *bytes; /* aligned for rows, with LANES_STRAY_BYTES of slack either side */
    void *allocation;
    int64_t base, size;
    bool *dirty_pages;
} Memory;

/* `what` names it where the host has no room. */
bool memory_init(Memory *memory, int64_t base, int64_t size, const char *what, GError **error);
void memory_release(Memory *memory);

/* Zeroes every page that was written, and hands each to `restore`, which may be NULL. */
void memory_reset(Memory *memory, void (*restore)(const void *user, int64_t low, int64_t end),
                  const void *user);

static inline bool memory_holds(const Memory *memory, int64_t low, int64_t end) {
    return low >= memory->base && end <= memory->base + memory->size;
}

static inline uint8_t *memory_at(const Memory *memory, int64_t address) {
    return memory->bytes + (address - memory->base);
}

/* The same, for a caller that will write within `length` bytes from there. */
static inline uint8_t *memory_to_write(Memory *memory, int64_t address, int64_t length) {
    size_t offset = (size_t)(address - memory->base);
    for (size_t page = offset / MEMORY_PAGE_BYTES; page * MEMORY_PAGE_BYTES < offset + length;
         page++)
        memory->dirty_pages[page] = true;
    return memory->bytes + offset;
}

#endif
