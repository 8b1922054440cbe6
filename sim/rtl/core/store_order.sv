// Runs the store buffers of all PEs. A read uses LRM's port in its cycle of issue, while a result
// is ready only later, when other reads may have the port. So results wait in the buffer, and leave
// it in cycles with no read. Each write's own cycle of issue is one, so it never overflows.
module store_order
    import core_pkg::*, array_pkg::*;
(
    input logic clock, reset,

    // The instruction whose turn it is.
    input logic port_is_free, reads, writes, per_pe,
    input lrm_address_t start,
    input logic [14:0] bytes,
    input logic [1:0] latency,
    output logic pending,  // it would read a result that is not yet in the buffer
    output slot_t slot,

    input destination_t [2:0] results,  // of the three stages
    output logic drain,
    output slot_t drain_slot
);
    typedef struct packed {
        logic [1:0] cycles_left;
        logic anywhere;
        lrm_address_t start;
        length_t bytes;
    } write_t;

    write_t recent[2];
    logic [STORE_SLOTS-1:0] filled;

    always_comb begin
        pending = 0;
        for (int i = 0; i < 2; i++) begin
            automatic logic [15:0] distance = 16'(recent[i].start) - 16'(start);
            automatic logic overlaps =
                distance[15] ? distance > -16'(recent[i].bytes) : distance < 16'(bytes);
            pending |= reads && recent[i].cycles_left > 2'(i) &&
                (per_pe || recent[i].anywhere || overlaps);
        end
    end

    assign drain = port_is_free && filled[drain_slot];

    always_ff @(posedge clock) begin
        recent[0] <= {writes ? latency - 2'd1 : 2'd0, per_pe, start, length_t'(bytes)};
        recent[1] <= recent[0];
        if (writes) slot <= slot + 1;
        if (drain) begin
            filled[drain_slot] <= 0;
            drain_slot <= drain_slot + 1;
        end
        for (int stage = 0; stage < 3; stage++)
            if (results[stage].to_lrm) filled[results[stage].slot] <= 1;
        if (reset) {slot, drain_slot, filled} <= '0;
    end
endmodule
