// Drives an address channel of AXI4 with the bursts of a transfer, as far ahead as memory allows.
module burst_maker
    import core_pkg::*, dma_pkg::*;
(
    input logic clock, reset,
    input logic starts,
    input side_t side,
    input word_t run_bytes,
    output logic valid,
    input logic taken,
    output burst_t burst,
    output logic busy
);
    word_t address;
    logic [12:0] bytes;
    logic ends_run;

    run_cutter #(.BOUNDARY(4096)) cutter (.*);

    assign burst = {address, 8'((13'(address[3:0]) + bytes - 13'd1) >> 4), ends_run, bytes};
endmodule
