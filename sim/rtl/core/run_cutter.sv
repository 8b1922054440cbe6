// Walks one side of an external transfer, and cuts its runs at every multiple of BOUNDARY: the
// lines of OCM, or the pages that no AXI burst may cross.
module run_cutter
    import core_pkg::*, dma_pkg::*;
#(
    parameter int BOUNDARY = 16
) (
    input logic clock, reset,
    input logic starts,
    input side_t side,
    input word_t run_bytes,

    output logic valid,
    input logic taken,
    output word_t address,
    output logic [$clog2(BOUNDARY):0] bytes,
    output logic ends_run,
    output logic busy
);
    logic run_valid, needs_run;
    word_t run_address, left, room;

    run_walker walker (.valid(run_valid), .taken(needs_run), .address(run_address), .*);

    assign room = BOUNDARY - address % BOUNDARY;
    assign ends_run = left <= room;
    assign bytes = $bits(bytes)'(ends_run ? left : room);
    assign needs_run = !valid || (taken && ends_run);
    assign busy = valid || run_valid;

    always_ff @(posedge clock) begin
        if (needs_run) {valid, address, left} <= {run_valid, run_address, run_bytes};
        else if (taken) {address, left} <= {address + room, left - room};
        if (reset) valid <= 0;
    end
endmodule
