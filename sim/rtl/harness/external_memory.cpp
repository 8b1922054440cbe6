#include "external_memory.h"

#include <algorithm>

namespace {

constexpr int BEAT_BYTES = 16, PAGE_BYTES = 4096;

/* The manual's start of a transfer and its cost of a miss are totals, of which the core itself
 * takes these. The rest is memory's delay. */
constexpr int ENGINE_CYCLES = 3, REFILL_CYCLES = 4;

/* The link runs on by this much while the core is not ready. */
constexpr int SLACK_BYTES = 2 * BEAT_BYTES;

constexpr unsigned ENDS_RUN = 1 << 13; /* in AxUSER, above the count of bytes */

bool is_legal_burst(uint32_t address, unsigned length, unsigned size, unsigned kind,
                    unsigned user) {
    unsigned bytes = user % ENDS_RUN;
    return 1U << size == BEAT_BYTES && kind == 1 && bytes &&
           (address % BEAT_BYTES + bytes - 1) / BEAT_BYTES == length &&
           address % PAGE_BYTES + bytes <= PAGE_BYTES;
}

} // namespace

Channel::Channel(const RtlSetup &setup, int64_t rate, int delay_cycles)
    : setup(setup), rate(rate), delay_cycles(delay_cycles) {
}

void Channel::request(int64_t now, uint32_t address, unsigned user) {
    Burst burst = {now + delay_cycles, address, int(user % ENDS_RUN), 0};
    run_bytes += burst.bytes;
    if (user & ENDS_RUN) {
        burst.padding = int(std::max<int64_t>(setup.min_run_bytes - run_bytes, 0));
        run_bytes = 0;
    }
    bursts.push_back(burst);
}

int Channel::beat_bytes() const {
    return std::min(bursts.front().bytes, BEAT_BYTES - int(bursts.front().address % BEAT_BYTES));
}

int64_t Channel::beat_cost() const {
    return (beat_bytes() + bursts.front().padding) * setup.clock_hz;
}

bool Channel::flow(int64_t cycle) {
    if (bursts.empty() || cycle < bursts.front().first_cycle)
        return false;
    credit = std::min(credit + rate, beat_cost() + SLACK_BYTES * setup.clock_hz);
    return true;
}

bool Channel::has_beat(int64_t cycle) const {
    return !bursts.empty() && cycle >= bursts.front().first_cycle && credit >= beat_cost();
}

uint32_t Channel::beat_address() const {
    return bursts.front().address & -BEAT_BYTES;
}

bool Channel::beat_is_last() const {
    return bursts.front().bytes == beat_bytes();
}

void Channel::pass_beat() {
    Burst &burst = bursts.front();
    int bytes = beat_bytes();
    credit -= beat_cost();
    burst = {burst.first_cycle, burst.address + bytes, burst.bytes - bytes, 0};
    if (!burst.bytes)
        bursts.pop_front();
    if (bursts.empty())
        credit = 0;
}

ExternalMemory::ExternalMemory(const RtlSetup &setup)
    : setup(setup), reads(setup, setup.read_rate, setup.start_cycles - ENGINE_CYCLES),
      refills(setup, setup.read_rate, setup.miss_cycles - REFILL_CYCLES),
      writes(setup, setup.write_rate, setup.start_cycles - ENGINE_CYCLES) {
}

/* A line of code, or a beat, may reach beyond the end. */
uint8_t *ExternalMemory::byte_at(uint32_t address) const {
    uint32_t offset = address - setup.external_base;
    return offset < setup.external_bytes ? setup.external + offset : nullptr;
}

/* The instruction cache has the link first. */
void ExternalMemory::serve_reads(Vprobe &core, int64_t now) {
    if (core.arvalid)
        (core.arid ? refills : reads).request(now, core.araddr, core.aruser);
    if (core.next_rvalid && core.rready) {
        (core.next_rid ? refills : reads).pass_beat();
        core.next_rvalid = false;
    }
    if (!refills.flow(now + 1))
        reads.flow(now + 1);
    if (core.next_rvalid)
        return;
    core.next_rid = refills.has_beat(now + 1);
    const Channel &channel = core.next_rid ? refills : reads;
    core.next_rvalid = channel.has_beat(now + 1);
    auto *data = reinterpret_cast<uint8_t *>(core.next_rdata.data());
    for (int i = 0; i < BEAT_BYTES && core.next_rvalid; i++) {
        const uint8_t *byte = byte_at(channel.beat_address() + i);
        data[i] = byte ? *byte : 0;
    }
}

bool ExternalMemory::serve_writes(Vprobe &core, int64_t now) {
    if (core.awvalid)
        writes.request(now, core.awaddr, core.awuser);
    core.next_bvalid = core.next_bvalid && !core.bready;
    if (core.wvalid && core.next_wready) {
        const auto *data = reinterpret_cast<const uint8_t *>(core.wdata.data());
        for (int i = 0; i < BEAT_BYTES; i++)
            if (uint8_t *byte = byte_at(writes.beat_address() + i); byte && core.wstrb >> i & 1)
                *byte = data[i];
        if (core.wlast != writes.beat_is_last())
            return false;
        core.next_bvalid = core.wlast;
        writes.pass_beat();
    }
    writes.flow(now + 1);
    core.next_wready = writes.has_beat(now + 1);
    return true;
}

bool ExternalMemory::serve(Vprobe &core, int64_t now) {
    if (core.arvalid &&
        !is_legal_burst(core.araddr, core.arlen, core.arsize, core.arburst, core.aruser))
        return false;
    if (core.awvalid &&
        !is_legal_burst(core.awaddr, core.awlen, core.awsize, core.awburst, core.awuser))
        return false;
    serve_reads(core, now);
    return serve_writes(core, now);
}
