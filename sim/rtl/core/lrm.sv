// One PE's local memory: eight word-wide SRAMs, of which any 16 bytes touch each at most once. One
// port of each is the pipeline's. The other serves the two DMA lanes, which never ask for the same
// SRAM at once.
module lrm
    import core_pkg::*, array_pkg::*;
#(
    parameter int BYTES = 4096
) (
    input logic clock, reset,

    input lrm_access_t access,  // in the issue stage
    input logic enabled,  // by the predicate, in the first stage
    output line_t read_data,  // in the first stage

    input logic [2:0] fills,
    input slot_t [2:0] fill_slots,
    input word_t first_value, third_value,
    input line_t second_values,

    input piece_t load, store,
    input word_t load_data,
    output word_t store_data  // in the next cycle, and otherwise 0
);
    localparam int ROWS = BYTES / 32;
    typedef logic [$clog2(ROWS)-1:0] row_t;

    // Whether a store's piece is valid is known late, from OCM's grant, so only enables wait for it.
    span_t wanted, dma_write, dma_read;
    length_t load_bytes;
    assign load_bytes = load.valid ? length_t'(load.bytes) : 0;
    lrm_span of_access (.address(access.address), .bytes(access.bytes), .span(wanted));
    lrm_span of_load (.address(load.address), .bytes(load_bytes), .span(dma_write));
    lrm_span of_store (.address(store.address), .bytes(length_t'(store.bytes)), .span(dma_read));

    // The access, a cycle on.
    span_t span;
    logic [3:0] offset;
    logic reads, writes;
    slot_t slot;

    span_t drained_span;
    line_t forwarded, drained;
    logic [15:0] forwarded_lanes;
    logic [3:0] dma_lanes;
    logic [3:0][7:0] dma_forwarded;
    store_buffer buffer (
        .claims(writes && enabled),
        .drain(access.drain),
        .drain_slot(access.drain_slot),
        .*
    );

    span_t used;
    word_t load_lanes;
    assign used = access.drain ? drained_span : access.read ? wanted : '0;
    assign load_lanes = word_t'({2{load_data}} << 8 * load.address[1:0] >> 32);

    logic [3:0][7:0] pipeline_words[8], dma_words[8];
    for (genvar bank = 0; bank < 8; bank++) begin : g_bank
        localparam int HALF = bank / 4, LANE = 4 * (bank % 4);
        logic [3:0] lanes, dma_writes;
        assign lanes = used.lanes[HALF][LANE+:4];
        assign dma_writes = dma_write.lanes[HALF][LANE+:4];

        sram_2p #(.WORDS(ROWS), .BYTES(4)) sram (
            .clock,
            .a_enable(lanes != 0),
            .a_address(row_t'(used.row[HALF])),
            .a_write(access.drain ? lanes : 4'b0),
            .a_write_data(drained[LANE+:4]),
            .a_read_data(pipeline_words[bank]),
            .b_enable(dma_writes != 0 || store.valid && dma_read.lanes[HALF][LANE+:4] != 0),
            .b_address(row_t'(dma_writes != 0 ? dma_write.row[HALF] : dma_read.row[HALF])),
            .b_write(dma_writes),
            .b_write_data(load_lanes),
            .b_read_data(dma_words[bank])
        );
    end

    line_t read_lanes;
    always_comb begin
        read_lanes = '0;
        if (reads)
            for (int lane = 0; lane < 16; lane++)
                read_lanes[lane] = forwarded_lanes[lane] ? forwarded[lane] :
                    span.lanes[1][lane] ? pipeline_words[4+lane/4][lane%4] :
                    pipeline_words[lane/4][lane%4];
    end
    rotator rotator (.line(read_lanes), .first(offset), .rotated(read_data));

    // A result may leave the buffer in the very cycle that DMA reads its place, so what the buffer
    // has of a piece is taken then, and laid over what the SRAMs give in the next.
    logic stores;
    logic [2:0] store_bank;
    logic [1:0] store_offset;
    logic [3:0] newer_lanes;
    logic [3:0][7:0] newer, store_lanes;

    always_comb begin
        store_lanes = '0;
        if (stores)
            for (int lane = 0; lane < 4; lane++)
                store_lanes[lane] = newer_lanes[lane] ? newer[lane] :
                    dma_words[store_bank+3'(lane < int'(store_offset))][lane];
    end
    assign store_data = word_t'({2{store_lanes}} >> 8 * store_offset);

    always_ff @(posedge clock) begin
        {reads, writes, stores} <= reset ? '0 : {access.read, access.write, store.valid};
        {span, offset, slot} <= {wanted, access.address[3:0], access.slot};
        {store_bank, store_offset} <= store.address[4:0];
        {newer_lanes, newer} <= {dma_lanes, dma_forwarded};
    end
endmodule
