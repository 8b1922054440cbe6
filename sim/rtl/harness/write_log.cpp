#include "write_log.h"

#include <algorithm>

void WriteLog::add(int age, RtlPlace place, int pe, uint32_t address, int bytes, uint32_t value) {
    writes.push_back({age, place, pe, address, bytes, value & UINT32_MAX >> (32 - 8 * bytes)});
}

void WriteLog::sample_scalar_store(const Vprobe &core) {
    if (!core.stored_lanes)
        return;
    const auto *lanes = reinterpret_cast<const uint8_t *>(core.stored_data.data());
    int first = __builtin_ctz(core.stored_lanes);
    int bytes = std::min(__builtin_popcount(core.stored_lanes), 4);
    uint32_t value = 0;
    for (int i = 0; i < bytes; i++)
        value |= uint32_t(lanes[(first + i) % 16]) << 8 * i;
    add(1, RTL_OCM, -1, core.stored_line * 16 + first, bytes, value);
}

void WriteLog::sample_stage(const Vprobe &core, int stage) {
    bool sets_predicate = stage == 0 && core.sets_predicate;
    int slot = core.slots[stage];
    int lrm_bytes = core.to_lrm[stage] ? slot_bytes[slot] : 0;
    if (!sets_predicate && !lrm_bytes && !core.register_counts[stage])
        return;
    for (int pe = 0; pe < PES; pe++) {
        const auto &values = core.pe_values[pe][stage];
        bool enabled = core.pe_flags[pe] >> stage & 1;
        if (sets_predicate)
            add(1, RTL_PREDICATE, pe, 0, 1, enabled ? values[0] : core.pe_flags[pe] >> 3);
        for (int i = 0; enabled && i < core.register_counts[stage]; i++)
            add(stage + 1, RTL_V, pe, core.register_numbers[stage] + i, 4, values[i]);
        for (int i = 0; enabled && 4 * i < lrm_bytes; i++)
            add(stage + 1, RTL_LRM, pe, slot_addresses[slot][pe] + 4 * i, std::min(lrm_bytes, 4),
                values[i]);
    }
}

const std::vector<RtlWrite> &WriteLog::sample(const Vprobe &core) {
    writes.clear();
    for (int age = 0; age <= RTL_MAX_AGE; age++)
        if (core.x_numbers[age])
            add(age, RTL_X, -1, core.x_numbers[age], 4, core.x_values[age]);
    sample_scalar_store(core);
    for (int stage = 0; stage < 3; stage++)
        sample_stage(core, stage);
    if (core.claims_slot) {
        slot_bytes[core.claimed_slot] = core.claimed_bytes;
        for (int pe = 0; pe < PES; pe++)
            slot_addresses[core.claimed_slot][pe] = core.pe_addresses[pe];
    }
    return writes;
}
