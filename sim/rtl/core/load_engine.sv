// The DMA engine from OCM to LRM, with a lane for each row of PEs.
module load_engine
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
    input line_t lines[ROWS],

    output lane_piece_t pieces[ROWS],
    output word_t data[ROWS]
);
    logic [ROWS-1:0] segment_valid, taken, lane_empties;
    segment_t segments[ROWS];
    logic [1:0] unused_offsets[ROWS];

    // A fill has no source, and each of its runs is cut as if it began a line.
    side_t ocm;
    always_comb begin
        ocm = transfer.source;
        if (transfer.fill) {ocm.start, ocm.strides} = '0;
    end

    array_walker #(.ROWS(ROWS), .COLUMNS(COLUMNS)) walker (
        .lrm(transfer.target),
        .run_bytes(transfer.run_bytes),
        .run_offsets(unused_offsets),
        .*
    );

    for (genvar row = 0; row < ROWS; row++) begin : g_row
        load_lane lane (
            .fill(transfer.fill),
            .pattern(transfer.pattern),
            .segment_valid(segment_valid[row]),
            .takes(taken[row]),
            .segment(segments[row]),
            .empties(lane_empties[row]),
            .request(requests[row]),
            .granted(granted[row]),
            .line(lines[row]),
            .piece(pieces[row]),
            .data(data[row]),
            .*
        );
    end
endmodule
