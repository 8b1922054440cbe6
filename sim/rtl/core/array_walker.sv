// What the load and store engines have in common: from a transfer to a stream of segments for each
// row of PEs.
module array_walker
    import core_pkg::*, dma_pkg::*;
#(
    parameter int ROWS = 8,
    parameter int COLUMNS = 8
) (
    input logic clock, reset,
    input logic valid,
    input side_t lrm, ocm,
    input word_t run_bytes,
    output logic ends,

    output logic [ROWS-1:0] segment_valid,
    input logic [ROWS-1:0] taken, lane_empties,
    output segment_t segments[ROWS],
    output logic [1:0] run_offsets[ROWS]
);
    localparam int PES = ROWS * COLUMNS;

    logic launches;
    run_t first_run;
    stride_t strides[3];
    logic [PES-1:0] steps[3];
    logic [2*PES-1:0] reaches[3];
    logic [ROWS-1:0] busy;

    array_planner #(.PES(PES), .COLUMNS(COLUMNS)) planner (
        .lanes_finish(busy == 0 && lane_empties == '1),
        .*
    );

    for (genvar row = 0; row < ROWS; row++) begin : g_row
        logic [PES-1:0] row_reaches[3];
        for (genvar i = 0; i < 3; i++) begin : g_dimension
            assign row_reaches[i] = PES'(reaches[i] >> PES - row * COLUMNS);
        end

        lane_walker #(.PES(PES)) walker (
            .first_pe(10'(row * COLUMNS)),
            .reaches(row_reaches),
            .valid(segment_valid[row]),
            .taken(taken[row]),
            .segment(segments[row]),
            .run_offset(run_offsets[row]),
            .busy(busy[row]),
            .*
        );
    end
endmodule
