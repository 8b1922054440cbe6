// The core's AXI4 master. The instruction cache reads with ID 1, and the read engine with ID 0.
module axi_port
    import core_pkg::*, dma_pkg::*;
(
    input logic clock, reset,

    input logic refill_valid, read_valid,
    output logic refill_ready, read_ready,
    input burst_t refill_burst, read_burst, write_burst,
    output logic refill_beat_valid, read_beat_valid,
    input logic read_beat_ready,

    output logic arvalid, arid,
    input logic arready,
    output word_t araddr, awaddr,
    output logic [7:0] arlen, awlen,
    output logic [2:0] arsize, awsize,
    output logic [1:0] arburst, awburst,
    output logic [13:0] aruser, awuser,
    input logic rvalid, rid,
    output logic rready, bready
);
    localparam logic [2:0] SIXTEEN_BYTES = 4;
    localparam logic [1:0] INCREMENTING = 1;

    // The cache goes first, but a request that has been shown must stay until it is taken.
    logic read_is_shown;
    always_ff @(posedge clock) read_is_shown <= arvalid && !arid && !arready && !reset;

    assign arvalid = refill_valid || read_valid;
    assign arid = refill_valid && !read_is_shown;
    assign {araddr, arlen, aruser} = arid ? refill_burst : read_burst;
    assign {refill_ready, read_ready} = {arready && arid, arready && !arid};
    assign {refill_beat_valid, read_beat_valid} = {rvalid && rid, rvalid && !rid};
    assign rready = rid || read_beat_ready;

    assign {awaddr, awlen, awuser} = write_burst;
    assign {arsize, awsize, arburst, awburst} = {{2{SIXTEEN_BYTES}}, {2{INCREMENTING}}};
    assign bready = 1;
endmodule
