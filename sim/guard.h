/* The checks on each access to LRM and OCM: its range, races with the transfers in flight and, on
 * request, whether what it reads was ever written.
 *
 * They are always on, so each starts with a test of a few host instructions that clears almost
 * every access. For OCM that is a window of addresses found safe before. For LRM it is a bitmap
 * of the offsets that some transfer touches in some PE. Only an access that fails this test is
 * compared, exactly, with each transfer. All return false after a fault. */
#ifndef SIM_GUARD_H
#define SIM_GUARD_H

#include "sim/state.h"

/* Starts a run. */
bool guard_reset(Core *core, GError **error);
void guard_release(Core *core);
/* To be called when a transfer has joined a queue, and when some have left one. */
void guard_note_queued(Core *core, const Transfer *transfer);
void guard_note_retired(Core *core, IsaEngine engine);

/* Checks a transfer that is about to be queued. */
bool guard_transfer(Core *core, const Transfer *transfer);
/* Then, with check_unwritten, checks its source and marks its target, a run at a time. */
bool guard_track_transfer(Core *core, const Transfer *transfer);

bool guard_ocm_closely(Core *core, OcmAccess access, uint32_t address, int bytes);
bool guard_lrm_closely(Core *core, bool writes, int offset, int bytes, bool predicated);
bool guard_lrm_of_pe(Core *core, int pe, bool writes, int offset, int bytes);

/* Notes a debugger's write, for check_unwritten. */
void guard_note_ocm_written(Core *core, int64_t address, int64_t bytes);

static inline bool guard_ocm_is_clear(const Core *core, OcmAccess access, uint32_t address,
                                      int bytes) {
    const Window *window = &core->guard.windows[access];
    return (uint64_t)(address - window->start) + bytes <= window->length;
}

static inline bool guard_ocm(Core *core, OcmAccess access, uint32_t address, int bytes) {
    return G_LIKELY(guard_ocm_is_clear(core, access, address, bytes)) ||
           guard_ocm_closely(core, access, address, bytes);
}

/* The bus may have fetched what the scalar core has just stored. It only goes forwards, so only
 * the first such byte matters. */
static inline void guard_note_stored(Core *core, uint32_t address, int bytes) {
    if (address + (uint32_t)bytes > core->bus_address && address < core->bus_limit) {
        core->bus_limit = MAX(address, core->bus_address);
        core->guard.windows[OCM_BUS_READ].length = 0;
    }
}

static inline bool guard_lrm_is_clear(const Core *core, bool writes, int offset, int bytes) {
    enum { WORD_BITS = 56 }; /* that one load is sure to bring, at any alignment */
    if (offset < 0 || offset > core->simulator->machine.lrm_size - bytes)
        return false;
    const Offsets *offsets = &core->guard.lrm_suspect[writes];
    if (offset >= offsets->end || offset + bytes <= offsets->low)
        return true;
    const uint8_t *suspect = offsets->bits + (offset >> 3);
    for (; bytes > 0; bytes -= WORD_BITS, suspect += WORD_BITS / 8) {
        uint64_t bits;
        memcpy(&bits, suspect, sizeof bits);
        if (bits >> (offset & 7) << (64 - MIN(bytes, WORD_BITS)))
            return false;
    }
    return true;
}

/* An access at a common address, by all PEs or those whose predicate is set. */
static inline bool guard_lrm(Core *core, bool writes, int offset, int bytes, bool predicated) {
    return G_LIKELY(guard_lrm_is_clear(core, writes, offset, bytes)) ||
           guard_lrm_closely(core, writes, offset, bytes, predicated);
}

#endif
