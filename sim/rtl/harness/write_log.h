/* The RTL's side of the commit log: what stands at its write ports in a cycle. */
#ifndef SIM_RTL_HARNESS_WRITE_LOG_H
#define SIM_RTL_HARNESS_WRITE_LOG_H

#include "Vprobe.h"
#include "sim/cosim/module.h"

#include <vector>

class WriteLog {
  public:
    /* To be called in every cycle. */
    const std::vector<RtlWrite> &sample(const Vprobe &core);

  private:
    static constexpr int PES = ROWS * COLUMNS, SLOTS = 4;

    void add(int age, RtlPlace place, int pe, uint32_t address, int bytes, uint32_t value);
    void sample_scalar_store(const Vprobe &core);
    void sample_stage(const Vprobe &core, int stage);

    std::vector<RtlWrite> writes;
    /* Where the result in each slot of the store buffers is going. */
    int slot_bytes[SLOTS] = {};
    uint32_t slot_addresses[SLOTS][PES] = {};
};

#endif
