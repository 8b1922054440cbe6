// Carries one row's segments from LRM to OCM. It holds two: a piece arrives in the cycle after it
// is read, and from the cycle after the last piece, the line asks for its bank.
module store_lane
    import core_pkg::*, array_pkg::*, dma_pkg::*;
(
    input logic clock, reset,
    input logic fill,
    input word_t pattern,

    input logic segment_valid,
    output logic takes,
    input segment_t segment,
    input logic [1:0] run_offset,
    output logic empties,  // it holds nothing from before this cycle in the next

    output ocm_request_t request,
    input logic granted,

    input lane_piece_t load,  // of the same row, which goes first
    output lane_piece_t piece,
    input word_t data
);
    function automatic logic [7:0] banks_of(piece_t some);
        lrm_address_t last = some.address + lrm_address_t'(some.bytes) - 1;
        return !some.valid ? 0 : 1 << 3'(some.address >> 2) | 1 << 3'(last >> 2);
    endfunction

    ocm_request_t slots[2];  // each is valid once it is whole
    logic [1:0] opened, written, held;
    length_t moved, left;
    piece_t wanted;
    logic collides, reads;

    assign held = opened - written;
    assign left = segment.bytes - moved;
    assign wanted = {!fill, segment.lrm + lrm_address_t'(moved), left < 4 ? 3'(left) : 3'd4};
    assign collides = load.column == segment.column &&
        (banks_of(load.piece) & banks_of(wanted)) != 0;
    assign reads = segment_valid && !collides && (moved != 0 || held != 2 || granted);
    assign takes = reads && left <= 4;
    assign piece = {reads && wanted.valid, wanted.address, wanted.bytes, segment.column};

    assign request = slots[written[0]];
    assign empties = held == 2'(granted);

    // The piece that is on its way.
    logic arriving, is_last;
    logic [15:0] lanes;
    logic [1:0] offset;
    logic slot;
    assign slot = !opened[0];

    always_ff @(posedge clock) begin
        if (granted) begin
            slots[written[0]].valid <= 0;
            written <= written + 1;
        end
        if (arriving) begin
            slots[slot].data <=
                overlay(slots[slot].data, word_to_lanes(fill ? pattern : data, offset), lanes);
            slots[slot].valid <= is_last;
        end
        if (reads) begin
            automatic logic [3:0] place = 4'(segment.ocm) + 4'(moved);
            lanes <= first_lanes(length_t'(wanted.bytes)) << place;
            offset <= fill ? run_offset : place[1:0];
            moved <= takes ? 0 : moved + 4;
            if (moved == 0) begin
                slots[opened[0]].line <= segment.ocm[25:4];
                slots[opened[0]].write <= first_lanes(segment.bytes) << segment.ocm[3:0];
                opened <= opened + 1;
            end
        end
        {arriving, is_last} <= {reads, takes};
        if (reset) {opened, written, moved, arriving, slots[0].valid, slots[1].valid} <= '0;
    end
endmodule
