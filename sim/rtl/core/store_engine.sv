// The DMA engine from LRM to OCM, with a lane for each row of PEs.
module store_engine
    import core_pkg::*, array_pkg::*, dma_pkg::*;
#(
    parameter int ROWS = 8,
    parameter int COLUMNS = 8
) (
    input logic clock, reset,
    input logic valid,
    input transfer_t transfer,
    output logic ends,

    output ocm_request_t requests[ROWS],
    input logic [ROWS-1:0] granted,

    input lane_piece_t loads[ROWS],
    output lane_piece_t pieces[ROWS],
    input word_t data[ROWS]
);
    logic [ROWS-1:0] segment_valid, taken, lane_empties;
    segment_t segments[ROWS];
    logic [1:0] run_offsets[ROWS];

    array_walker #(.ROWS(ROWS), .COLUMNS(COLUMNS)) walker (
        .lrm(transfer.source),
        .ocm(transfer.target),
        .run_bytes(transfer.run_bytes),
        .*
    );

    for (genvar row = 0; row < ROWS; row++) begin : g_row
        store_lane lane (
            .fill(transfer.fill),
            .pattern(transfer.pattern),
            .segment_valid(segment_valid[row]),
            .takes(taken[row]),
            .segment(segments[row]),
            .run_offset(run_offsets[row]),
            .empties(lane_empties[row]),
            .request(requests[row]),
            .granted(granted[row]),
            .load(loads[row]),
            .piece(pieces[row]),
            .data(data[row]),
            .*
        );
    end
endmodule
