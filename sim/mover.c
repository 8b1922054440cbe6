/* See mover.h. With ideal banks there are no lines, so a segment is a whole run. */
#include "sim/mover.h"

#include "isa/integer.h"
#include "sim/dma.h"
#include "sim/link.h"

enum {
    LRM_BANKS = 8,     /* each a word wide */
    FETCH_CYCLES = 2,  /* from its start until the write engine begins to fill its buffer */
    LINK_SEGMENTS = 8, /* an external engine's buffer, for each request that it makes a cycle */
    REQUEST_LINK_BYTES = 8, /* it makes one for each so many that its link carries in a cycle */
};

/* Segments. */

/* How many runs of the innermost dimension to pass, from one at `address` that is not wanted. */
static int64_t runs_to_skip(const Footprint *other, const Cutter *cutter, int64_t address) {
    int64_t stride = other->strides[0];
    if (stride > 0 && address < cutter->low)
        return divide_up(cutter->low - address, stride);
    if (stride < 0 && address >= cutter->end)
        return (address - cutter->end) / -stride + 1;
    return other->counts[0];
}

static void find_run(const Mover *mover, Cutter *cutter) {
    const Footprint *other = mover->other;
    int64_t *index = cutter->indices;
    while (!cutter->bytes_left && index[2] < other->counts[2]) {
        int64_t address = footprint_run(other, index[0], index[1], index[2]);
        if (address >= cutter->low && address < cutter->end) {
            int64_t ocm_address = footprint_run(mover->ocm, index[0], index[1], index[2]);
            cutter->address = (uint32_t)address;
            cutter->ocm_address = mover->needs_banks ? (uint32_t)ocm_address : 0;
            cutter->bytes_left = (int)other->bytes;
            index[0]++;
        } else {
            index[0] += runs_to_skip(other, cutter, address);
        }
        for (int i = 0; i + 1 < DIMENSIONS && index[i] >= other->counts[i]; i++) {
            index[i] = 0;
            index[i + 1]++;
        }
    }
}

void mover_cut_next(const Mover *mover, Cutter *cutter) {
    if (!cutter->bytes_left)
        find_run(mover, cutter);
    Banks banks = banks_all_free(mover->machine);
    int to_line_end = LINE_BYTES - (int)(cutter->ocm_address % LINE_BYTES);
    int bytes = banks.count ? MIN(cutter->bytes_left, to_line_end) : cutter->bytes_left;
    cutter->next = (Segment){mover->needs_banks ? banks_of(&banks, cutter->ocm_address) : 0,
                             cutter->address, bytes, 0};
    cutter->ocm_address += (uint32_t)bytes;
    cutter->address += (uint32_t)bytes;
    cutter->bytes_left -= bytes;
}

static Cutter new_cutter(const Mover *mover, int64_t low, int64_t end) {
    Cutter cutter = {.low = low, .end = end};
    mover_cut_next(mover, &cutter);
    return cutter;
}

void mover_begin(Mover *mover, const GpnpuMachine *machine, Transfer *transfer) {
    bool reads_ocm = dma_source_space(transfer->engine) == SPACE_OCM;
    memset(mover, 0, offsetof(Mover, lanes));
    mover->machine = machine;
    mover->transfer = transfer;
    mover->ocm = reads_ocm ? &transfer->source : &transfer->target;
    mover->other = reads_ocm ? &transfer->target : &transfer->source;
    mover->needs_banks = !(reads_ocm && transfer->fill);
    if (dma_is_external(transfer->engine)) {
        mover->at_link = mover->at_banks = new_cutter(mover, INT64_MIN, INT64_MAX);
        return;
    }
    int64_t row_span = (int64_t)machine->pe_cols * ISA_LRM_PE_STRIDE;
    for (int row = 0; row < machine->pe_rows; row++) {
        Cutter cutter = new_cutter(mover, row * row_span, (row + 1) * row_span);
        mover->lanes[row] = (Lane){.cutter = cutter};
        mover->working_rows |= (uint32_t)(cutter.next.bytes > 0) << row;
    }
}

bool mover_has_work(const Mover *mover) {
    if (!dma_is_external(mover->transfer->engine))
        return mover->working_rows || mover->cycle < mover->machine->array_dma_start_cycles;
    return mover->at_link.next.bytes || mover->at_banks.next.bytes ||
           mover->cycle < mover->machine->ext_start_cycles;
}

/* The array engines. */

static bool has_started(const Mover *mover) {
    return mover->cycle >=
           mover->machine->array_dma_start_cycles - mover_buffer_cycles(mover->machine);
}

static void take_segment(const Mover *mover, Lane *lane) {
    lane->buffer[lane->count] = lane->cutter.next;
    lane->buffer[lane->count++].ready_cycle = mover->cycle + mover_buffer_cycles(mover->machine);
    mover_cut_next(mover, &lane->cutter);
}

static void drop_segment(Mover *mover, Lane *lane) {
    lane->buffer[0] = lane->buffer[1];
    if (--lane->count == 0 && !lane->cutter.next.bytes)
        mover->working_rows &= ~(1U << (lane - mover->lanes));
}

/* The banks of LRM that the segment's next piece touches. */
static uint32_t port_banks(const Mover *mover, const Segment *segment) {
    int bytes = MIN(segment->bytes, mover->machine->array_dma_piece_size);
    int words = MIN(((int)(segment->address % 4) + bytes + 3) / 4, LRM_BANKS);
    uint32_t banks = ((1U << words) - 1) << segment->address / 4 % LRM_BANKS;
    return (banks | banks >> LRM_BANKS) & ((1U << LRM_BANKS) - 1);
}

static bool meet_in_lrm(const Mover *mover, const Segment *loaded, const Segment *stored) {
    return loaded->bytes &&
           loaded->address / ISA_LRM_PE_STRIDE == stored->address / ISA_LRM_PE_STRIDE &&
           port_banks(mover, loaded) & port_banks(mover, stored);
}

static void move_piece(const Mover *mover, Lane *lane, Segment *segment) {
    if (++lane->piece_cycle < mover->machine->array_dma_piece_cycles)
        return;
    int bytes = MIN(segment->bytes, mover->machine->array_dma_piece_size);
    lane->piece_cycle = 0;
    segment->address += (uint32_t)bytes;
    segment->bytes -= bytes;
}

static void step_load_lane(Mover *mover, Lane *lane, Banks *banks) {
    Segment *oldest = lane->buffer;
    if (lane->count && oldest->ready_cycle <= mover->cycle) {
        lane->at_port = *oldest;
        move_piece(mover, lane, oldest);
        if (!oldest->bytes)
            drop_segment(mover, lane);
    }
    const Segment *next = &lane->cutter.next;
    if (lane->count < LANE_SEGMENTS && next->bytes && banks_claim(banks, next->bank))
        take_segment(mover, lane);
}

void mover_step_load(Mover *mover, Banks *banks) {
    for (int row = 0; row < mover->machine->pe_rows; row++) {
        mover->lanes[row].at_port.bytes = 0;
        if (mover->working_rows >> row & 1 && has_started(mover))
            step_load_lane(mover, &mover->lanes[row], banks);
    }
    mover->cycle++;
}

/* `rival` is the same row's load lane, or NULL. */
static void step_store_lane(Mover *mover, Lane *lane, Banks *banks, const Lane *rival) {
    const Segment *oldest = lane->buffer;
    if (lane->count && !oldest->bytes && oldest->ready_cycle <= mover->cycle &&
        banks_claim(banks, oldest->bank))
        drop_segment(mover, lane);
    if (!lane->count || !lane->buffer[lane->count - 1].bytes) {
        if (lane->count == LANE_SEGMENTS || !lane->cutter.next.bytes)
            return;
        take_segment(mover, lane);
    }
    Segment *newest = &lane->buffer[lane->count - 1];
    if (rival && meet_in_lrm(mover, &rival->at_port, newest))
        return;
    move_piece(mover, lane, newest);
    newest->ready_cycle = mover->cycle + mover_buffer_cycles(mover->machine);
}

void mover_step_store(Mover *mover, Banks *banks, const Mover *loader) {
    bool shares_port = loader && banks->count && !mover->transfer->fill;
    for (int row = 0; row < mover->machine->pe_rows && has_started(mover); row++)
        if (mover->working_rows >> row & 1)
            step_store_lane(mover, &mover->lanes[row], banks,
                            shares_port ? &loader->lanes[row] : NULL);
    mover->cycle++;
}

/* The external engines. */

/* With ideal banks, enough that they never hold the link back. */
static int requests_a_cycle(const Mover *mover) {
    const GpnpuMachine *machine = mover->machine;
    Work whole_link = link_share(machine, mover->transfer->engine, 1);
    Work request = link_work_of_bytes(machine, machine->ocm_banks ? REQUEST_LINK_BYTES : 1);
    return (int)MIN((whole_link + request - 1) / request, INT32_MAX / LINK_SEGMENTS);
}

static bool has_room(const Mover *mover) {
    return mover->buffered < LINK_SEGMENTS ||
           mover->buffered < LINK_SEGMENTS * requests_a_cycle(mover);
}

static bool is_read(const Mover *mover) {
    return mover->transfer->engine == ISA_ENGINE_READ;
}

bool mover_wants_link(const Mover *mover) {
    return mover->cycle >= mover->machine->ext_start_cycles && mover->at_link.next.bytes &&
           (is_read(mover) ? has_room(mover) : mover->buffered > 0);
}

/* A short run's padding is paid with its first segment. */
static Work work_of_segment(const Mover *mover) {
    const Cutter *cutter = &mover->at_link;
    int run_bytes = (int)mover->transfer->shape.run_bytes;
    bool is_first = cutter->next.bytes + cutter->bytes_left == run_bytes;
    int padding = is_first ? MAX(mover->machine->ext_min_run_size - run_bytes, 0) : 0;
    return link_work_of_bytes(mover->machine, cutter->next.bytes + padding);
}

static void use_link(Mover *mover, Work share) {
    mover->work_done += share;
    while (mover_wants_link(mover) && mover->work_done >= work_of_segment(mover)) {
        mover->work_done -= work_of_segment(mover);
        mover->buffered += is_read(mover) ? 1 : -1;
        mover_cut_next(mover, &mover->at_link);
    }
}

static void use_banks(Mover *mover, Banks *banks) {
    const Segment *next = &mover->at_banks.next;
    for (int requests = requests_a_cycle(mover); requests && next->bytes; requests--) {
        if (!(is_read(mover) ? mover->buffered > 0 : has_room(mover)) ||
            !banks_claim(banks, next->bank))
            return;
        mover->buffered += is_read(mover) ? -1 : 1;
        mover_cut_next(mover, &mover->at_banks);
    }
}

void mover_step_external(Mover *mover, Banks *banks, Work share) {
    int start_cycles = mover->machine->ext_start_cycles;
    if (mover_wants_link(mover))
        use_link(mover, share);
    else if (mover->cycle >= start_cycles)
        mover->transfer->bank_wait_cycles++;
    if (mover->cycle >= MIN(FETCH_CYCLES, start_cycles - 1))
        use_banks(mover, banks);
    mover->cycle++;
}
