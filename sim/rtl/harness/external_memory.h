/* External memory, as an AXI4 slave. It is no model of DRAM: as in the manual, it is a delay before
 * each burst and a link of fixed rate each way, on which a short run costs as much as a longer. */
#ifndef SIM_RTL_HARNESS_EXTERNAL_MEMORY_H
#define SIM_RTL_HARNESS_EXTERNAL_MEMORY_H

#include "Vprobe.h"
#include "sim/cosim/module.h"

#include <deque>

/* The bursts of one ID, in order, and how far the link has paid for them. */
class Channel {
  public:
    Channel(const RtlSetup &setup, int64_t rate, int delay_cycles);

    void request(int64_t now, uint32_t address, unsigned user);
    /* Gives it the link for a cycle, if it has a use for that. */
    bool flow(int64_t cycle);
    bool has_beat(int64_t cycle) const;
    uint32_t beat_address() const;
    bool beat_is_last() const;
    void pass_beat();

  private:
    struct Burst {
        int64_t first_cycle;
        uint32_t address;
        int bytes, padding; /* that are left */
    };

    int beat_bytes() const;
    int64_t beat_cost() const;

    const RtlSetup &setup;
    int64_t rate;
    int delay_cycles;
    std::deque<Burst> bursts;
    int64_t run_bytes = 0; /* requested so far of an unfinished run */
    int64_t credit = 0;    /* in bytes times the clock's frequency */
};

class ExternalMemory {
  public:
    explicit ExternalMemory(const RtlSetup &setup);

    /* Takes the core's outputs in cycle `now`, and sets its inputs for the next. It is false if
     * they are against the protocol. */
    bool serve(Vprobe &core, int64_t now);

  private:
    void serve_reads(Vprobe &core, int64_t now);
    bool serve_writes(Vprobe &core, int64_t now);
    uint8_t *byte_at(uint32_t address) const;

    const RtlSetup &setup;
    Channel reads, refills, writes;
};

#endif
