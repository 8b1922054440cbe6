/* OCM's banks, each of which serves one line in a cycle, and the bus's way of asking for them. */
#ifndef SIM_BANKS_H
#define SIM_BANKS_H

#include "sim/state.h"

enum { LINE_BYTES = 16, BUS_AHEAD_BYTES = 64 };

/* One cycle's grants. Whoever claims first has the priority. */
typedef struct {
    uint32_t count; /* 0 where they are ideal, and serve everyone */
    uint64_t taken;
} Banks;

static inline Banks banks_all_free(const GpnpuMachine *machine) {
    return (Banks){.count = (uint32_t)machine->ocm_banks};
}

/* The bank of an address in OCM, as a set of one. */
static inline uint64_t banks_of(const Banks *banks, uint32_t address) {
    uint32_t line = (address - ISA_OCM_BASE) / LINE_BYTES, count = banks->count;
    return count ? UINT64_C(1) << (count & (count - 1) ? line % count : line & (count - 1)) : 0;
}

static inline bool banks_claim(Banks *banks, uint64_t wanted) {
    if (banks->taken & wanted)
        return false;
    banks->taken |= wanted;
    return true;
}

/* The bus reads ahead of the pipeline. It has the first claim on any bank, so it is never late. */
typedef struct {
    bool is_running;
    uint32_t position;  /* of the next byte that the pipeline takes */
    uint32_t next_line; /* the address of the first that it has not fetched */
} Stream;

static inline Stream stream_from(uint32_t address) {
    return (Stream){true, address, address - address % LINE_BYTES};
}

/* One cycle of fetching. A bus that is wider than a line looks ahead as much further. */
static inline void stream_fetch(Stream *stream, const GpnpuMachine *machine, Banks *banks) {
    int lines = (machine->bus_width + LINE_BYTES - 1) / LINE_BYTES;
    uint32_t present_line = stream->position - stream->position % LINE_BYTES;
    for (int i = 0; i < lines && stream->is_running &&
                    (int32_t)(stream->next_line - present_line) < lines * BUS_AHEAD_BYTES;
         i++) {
        banks->taken |= banks_of(banks, stream->next_line);
        stream->next_line += LINE_BYTES;
    }
}

#endif
