// Gives one row's runs of an array transfer in order, cut at the lines of OCM: a segment a cycle.
module lane_walker
    import core_pkg::*, dma_pkg::*;
#(
    parameter int PES = 64
) (
    input logic clock, reset,
    input logic [9:0] first_pe,  // of the row

    input logic launches,
    input run_t first_run,
    input word_t run_bytes,
    input stride_t strides[3],
    input logic [PES-1:0] steps[3], reaches[3],

    output logic valid,
    input logic taken,
    output segment_t segment,
    output logic [1:0] run_offset,  // where in a word of OCM its run began
    output logic busy
);
    run_t blocks[4];
    logic [3:0] block_valid;
    logic [2:0] dimension_busy;

    run_t run;
    word_t left;
    logic needs_run;

    assign {block_valid[3], blocks[3]} = {launches, first_run};

    for (genvar i = 0; i < 3; i++) begin : g_dimension
        logic ready, inner_ready;
        if (i == 0) begin : g_innermost
            assign inner_ready = needs_run;
        end else begin : g_outer
            assign inner_ready = g_dimension[i-1].ready;
        end

        lane_dimension #(.PES(PES)) dimension (
            .stride(strides[i]),
            .steps(steps[i]),
            .reaches(reaches[i]),
            .block_valid(block_valid[i+1]),
            .block_ready(ready),
            .block(blocks[i+1]),
            .inner_valid(block_valid[i]),
            .inner(blocks[i]),
            .busy(dimension_busy[i]),
            .*
        );
    end

    // The outermost is always ready when a transfer starts.
    logic unused_ready;
    assign unused_ready = g_dimension[2].ready;

    assign segment = {5'(run.pe - first_pe), run.lrm, run.ocm, bytes_in_line(run.ocm[3:0], left)};
    assign needs_run = !valid || (taken && left == word_t'(segment.bytes));
    assign busy = valid || dimension_busy != 0;

    always_ff @(posedge clock) begin
        if (needs_run) begin
            {valid, run, left} <= {block_valid[0], blocks[0], run_bytes};
            run_offset <= blocks[0].ocm[1:0];
        end else if (taken) begin
            run.lrm <= run.lrm + lrm_address_t'(segment.bytes);
            run.ocm <= run.ocm + ocm_address_t'(segment.bytes);
            left <= left - word_t'(segment.bytes);
        end
        if (reset) valid <= 0;
    end
endmodule
