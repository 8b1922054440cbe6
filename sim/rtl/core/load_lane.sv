// Carries one row's segments from OCM to LRM. It holds two: a line arrives in the cycle after its
// grant, and from the next one it leaves in pieces.
module load_lane
    import core_pkg::*, array_pkg::*, dma_pkg::*;
(
    input logic clock, reset,
    input logic fill,
    input word_t pattern,

    input logic segment_valid,
    output logic takes,
    input segment_t segment,
    output logic empties,  // it holds nothing from before this cycle in the next

    output ocm_request_t request,
    input logic granted,
    input line_t line,

    output lane_piece_t piece,
    output word_t data
);
    segment_t oldest;
    line_t oldest_line;
    logic [1:0] held, landed;
    logic arriving, frees, wants;
    length_t moved, left;

    fifo #(.WIDTH($bits(segment_t)), .DEPTH(2)) segments (
        .push(takes), .pop(frees), .newest(segment), .oldest, .count(held), .*
    );
    fifo #(.WIDTH($bits(line_t)), .DEPTH(2)) lines (
        .push(arriving), .pop(frees), .newest(line), .oldest(oldest_line), .count(landed), .*
    );

    assign left = oldest.bytes - moved;
    assign frees = landed != 0 && left <= 4;
    assign piece.column = oldest.column;
    assign piece.piece = '{
        valid: landed != 0,
        address: oldest.lrm + lrm_address_t'(moved),
        bytes: left < 4 ? 3'(left) : 4
    };

    word_t rest;
    rotator #(.BYTES(4)) rotator (
        .line(oldest_line),
        .first(4'(oldest.ocm) + 4'(moved)),
        .rotated(rest)
    );
    assign data = fill ? pattern : rest;

    assign wants = segment_valid && (held < 2 || frees);
    assign request = '{valid: wants && !fill, line: segment.ocm[25:4], default: '0};
    assign takes = fill ? wants : granted;
    assign empties = held == 2'(frees);

    always_ff @(posedge clock) begin
        arriving <= takes && !reset;
        if (reset || frees) moved <= 0;
        else if (landed != 0) moved <= moved + 4;
    end
endmodule
