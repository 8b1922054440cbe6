/* A memory is one block of zeros, and a flag for each page that has been written since a reset. */
#include "sim/memory.h"

#include "isa/support/allocate.h"
#include "sim/lanes/lanes.h"

bool memory_init(Memory *memory, int64_t base, int64_t size, const char *what, GError **error) {
    size_t slack_bytes = 2 * (size_t)LANES_STRAY_BYTES + _Alignof(Row);
    uint8_t *block = allocate_zeros((size_t)size + slack_bytes, what, error);
    if (!block)
        return false;
    *memory = (Memory){
        .bytes = block + LANES_STRAY_BYTES + -(uintptr_t)block % _Alignof(Row),
        .allocation = block,
        .base = base,
        .size = size,
        .dirty_pages = g_new0(bool, (size_t)size / MEMORY_PAGE_BYTES + 1),
    };
    return true;
}

void memory_release(Memory *memory) {
    g_free(memory->allocation);
    g_free(memory->dirty_pages);
    *memory = (Memory){0};
}

void memory_reset(Memory *memory, void (*restore)(const void *user, int64_t low, int64_t end),
                  const void *user) {
    for (int64_t offset = 0; offset < memory->size; offset += MEMORY_PAGE_BYTES) {
        bool *dirty = &memory->dirty_pages[offset / MEMORY_PAGE_BYTES];
        if (!*dirty)
            continue;
        int64_t length = MIN(MEMORY_PAGE_BYTES, memory->size - offset);
        memset(memory->bytes + offset, 0, (size_t)length);
        if (restore)
            restore(user, memory->base + offset, memory->base + offset + length);
        *dirty = false;
    }
}
