// The fourth stage, and the only one in which an instruction waits. Once issued, it holds the stage
// for all its beats, and nothing stops it or the stages behind.
module issue
    import core_pkg::*, isa_pkg::*, pipeline_pkg::*;
(
    input logic clock, reset,

    input logic decoded_valid,
    input stall_e decoded_stall,
    input instruction_t decoded,
    input place_t decoded_place,
    input logic decoded_skips,
    output logic takes,

    output logic valid,
    output scalar_op_t scalar_op,
    output array_op_t array_op,
    output dma_op_t dma_op,
    output registers_used_t used,
    output place_t place,
    output logic skips,

    // What it would have to wait for.
    input stall_e scalar_stall, dma_stall,
    input logic array_result_pending, bus_ready, bank_taken, barrier_release,
    input logic jumps, exits, refilled,

    output logic issues,  // its first beat
    output logic active,  // any beat
    output logic is_last,
    output beat_t beat,
    output logic at_barrier,
    output stall_e stall
);
    beat_t last_beat;
    logic holding, halted;
    stall_e bubble;  // why the stage is empty

    assign at_barrier = valid && place.lookup.missed == 0 && scalar_op.opcode == OP_BARRIER;

    always_comb
        if (!valid) stall = decoded_stall != STALL_NONE ? decoded_stall : bubble;
        else if (holding) stall = STALL_NONE;
        else if (place.lookup.missed != 0) stall = STALL_FETCH;
        else if (scalar_stall != STALL_NONE) stall = scalar_stall;
        else if (array_result_pending) stall = STALL_RESULT;
        else if (array_op.b_source == B_BUS && !bus_ready) stall = STALL_BUS;
        else if (bank_taken) stall = STALL_BANK;
        else if (at_barrier && !barrier_release) stall = STALL_BARRIER;
        else stall = dma_stall;

    assign active = valid && stall == STALL_NONE;
    assign issues = active && !holding;
    assign is_last = beat == last_beat;
    assign takes = !valid || (active && is_last);

    always_ff @(posedge clock) begin
        if (active) begin
            holding <= !is_last;
            beat <= is_last ? 0 : beat + 1;
        end
        if (takes) begin
            valid <= decoded_valid && !halted;
            {scalar_op, array_op, dma_op, used, last_beat} <= decoded;
            {place, skips} <= {decoded_place, decoded_skips};
            if (decoded_stall != STALL_NONE) bubble <= STALL_RESULT;
        end
        if (jumps) {valid, bubble} <= {1'b0, STALL_BRANCH};
        if (refilled) {valid, bubble} <= {1'b0, STALL_FETCH};
        if (issues && exits) {valid, halted, bubble} <= {2'b01, STALL_BARRIER};
        if (reset) {valid, holding, halted, beat, bubble} <= {13'b0, STALL_FETCH};
    end
endmodule
