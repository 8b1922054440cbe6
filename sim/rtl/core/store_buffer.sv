// Results on their way into one PE's LRM; store_order says when they leave. Whatever writes a byte
// takes it from any earlier result here, so each byte is in one slot at most, and reads by the
// pipeline and by DMA need only gather them.
module store_buffer
    import core_pkg::*, array_pkg::*;
(
    input logic clock, reset,

    // The access that is in the first stage.
    input span_t span,
    input logic [3:0] offset,
    input logic claims,
    input slot_t slot,
    output logic [15:0] forwarded_lanes,
    output line_t forwarded,

    input logic [2:0] fills,  // by the three stages
    input slot_t [2:0] fill_slots,
    input word_t first_value, third_value,
    input line_t second_values,

    input slot_t drain_slot,
    input logic drain,
    output span_t drained_span,
    output line_t drained,

    // A piece's bytes are in the lanes of their addresses mod 4.
    input span_t dma_write, dma_read,
    output logic [3:0] dma_lanes,
    output logic [3:0][7:0] dma_forwarded
);
    span_t spans[STORE_SLOTS];
    logic [3:0] offsets[STORE_SLOTS];
    line_t data[STORE_SLOTS];
    logic [1:0][15:0] accessed[STORE_SLOTS], dma_written[STORE_SLOTS], dma_wanted[STORE_SLOTS];

    for (genvar i = 0; i < STORE_SLOTS; i++) begin : g_slot
        span_overlap by_pipeline (.one(spans[i]), .other(span), .lanes(accessed[i]));
        span_overlap by_load (.one(spans[i]), .other(dma_write), .lanes(dma_written[i]));
        span_overlap by_store (.one(spans[i]), .other(dma_read), .lanes(dma_wanted[i]));

        always_ff @(posedge clock)
            if (reset) spans[i].lanes <= '0;
            else if (claims && slot == i) {spans[i], offsets[i]} <= {span, offset};
            else if (drain && drain_slot == i) spans[i].lanes <= '0;
            else spans[i].lanes <= spans[i].lanes & ~dma_written[i] & ~(claims ? accessed[i] : '0);
    end

    always_comb begin
        {forwarded_lanes, dma_lanes, dma_forwarded} = '0;
        forwarded = '0;
        for (int i = 0; i < STORE_SLOTS; i++) begin
            automatic logic [15:0] lanes = accessed[i][0] | accessed[i][1];
            automatic logic [15:0] piece = dma_wanted[i][0] | dma_wanted[i][1];
            forwarded_lanes |= lanes;
            dma_lanes |= piece[15:12] | piece[11:8] | piece[7:4] | piece[3:0];
            if (lanes != 0)
                for (int lane = 0; lane < 16; lane++)
                    forwarded[lane] |= lanes[lane] ? data[i][lane] : 0;
            if (piece != 0)
                for (int lane = 0; lane < 16; lane++)
                    dma_forwarded[lane%4] |= piece[lane] ? data[i][lane] : 0;
        end
    end

    assign drained_span =
        {spans[drain_slot].row, spans[drain_slot].lanes & ~dma_written[drain_slot]};
    assign drained = data[drain_slot];

    // A single element goes to all the lanes that it could be meant for. The divider's comes
    // through the first stage too, long after its slot was claimed.
    logic [1:0] first_offset, third_offset;
    line_t second_lanes;
    assign first_offset = 2'(claims ? offset : offsets[fill_slots[0]]);
    assign third_offset = 2'(offsets[fill_slots[2]]);
    rotator rotator (.line(second_values), .first(-offsets[fill_slots[1]]), .rotated(second_lanes));

    always_ff @(posedge clock) begin
        if (fills[0])
            data[fill_slots[0]] <= {4{word_t'({2{first_value}} << 8 * first_offset >> 32)}};
        if (fills[1]) data[fill_slots[1]] <= second_lanes;
        if (fills[2])
            data[fill_slots[2]] <= {4{word_t'({2{third_value}} << 8 * third_offset >> 32)}};
    end
endmodule
