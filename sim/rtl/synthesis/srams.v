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
    (* keep *) \$_DFF_P_ inputs[PINS-1:0] (.C(clock), .D(pins), .Q(held));
    (* keep *) \$_DFF_P_ outputs[8*BYTES-1:0] (.C(clock), .D(held[8*BYTES-1:0]), .Q(read_data));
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
