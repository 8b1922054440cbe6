// What timing analysis sees in place of each SRAM: a register behind every pin. Paths so end at its
// inputs and start at its outputs, and its own access time is left out.

module sram_1p (clock, enable, address, write, write_data, read_data);
    parameter WORDS = 16, BYTES = 4;
    localparam PINS = 1 + $clog2(WORDS) + 9 * BYTES;
    input clock, enable;
    input [$clog2(WORDS)-1:0] address;
    input [BYTES-1:0] write;
    input [8*BYTES-1:0] write_data;
    output [8*BYTES-1:0] read_data;

    wire [PINS-1:0] pins = {enable, address, write, write_data};
    wire [PINS-1:0] held;
    genvar i;
    for (i = 0; i < PINS; i = i + 1) begin : inputs
        (* keep *) \$_DFF_P_ register (.C(clock), .D(pins[i]), .Q(held[i]));
    end
    for (i = 0; i < 8 * BYTES; i = i + 1) begin : outputs
        (* keep *) \$_DFF_P_ register (.C(clock), .D(held[i]), .Q(read_data[i]));
    end
endmodule

module sram_2p (clock, a_enable, b_enable, a_address, b_address, a_write, b_write,
                a_write_data, b_write_data, a_read_data, b_read_data);
    parameter WORDS = 16, BYTES = 4;
    input clock, a_enable, b_enable;
    input [$clog2(WORDS)-1:0] a_address, b_address;
    input [BYTES-1:0] a_write, b_write;
    input [8*BYTES-1:0] a_write_data, b_write_data;
    output [8*BYTES-1:0] a_read_data, b_read_data;

    sram_1p #(.WORDS(WORDS), .BYTES(BYTES)) a (
        .clock(clock), .enable(a_enable), .address(a_address), .write(a_write),
        .write_data(a_write_data), .read_data(a_read_data));
    sram_1p #(.WORDS(WORDS), .BYTES(BYTES)) b (
        .clock(clock), .enable(b_enable), .address(b_address), .write(b_write),
        .write_data(b_write_data), .read_data(b_read_data));
endmodule
