// An SRAM with two ports, each like that of sram_1p. Synthesis takes it as a black box. Nothing
// relies on what happens to a byte that one port writes while the other uses it.
module sram_2p #(
    parameter int WORDS = 16,
    parameter int BYTES = 4
) (
    input logic clock,
    input logic a_enable, b_enable,
    input logic [$clog2(WORDS)-1:0] a_address, b_address,
    input logic [BYTES-1:0] a_write, b_write,
    input logic [8*BYTES-1:0] a_write_data, b_write_data,
    output logic [8*BYTES-1:0] a_read_data, b_read_data
);
    logic [8*BYTES-1:0] words[WORDS];

    always_ff @(posedge clock) begin
        if (a_enable) begin
            if (a_write == 0) a_read_data <= words[a_address];
            else
                for (int i = 0; i < BYTES; i++)
                    if (a_write[i]) words[a_address][8*i+:8] <= a_write_data[8*i+:8];
        end
        if (b_enable) begin
            if (b_write == 0) b_read_data <= words[b_address];
            else
                for (int i = 0; i < BYTES; i++)
                    if (b_write[i]) words[b_address][8*i+:8] <= b_write_data[8*i+:8];
        end
    end
endmodule
