// A single-ported SRAM with byte enables. Synthesis takes it as a black box.
module sram_1p #(
    parameter int WORDS = 16,
    parameter int BYTES = 4
) (
    input logic clock,
    input logic enable,
    input logic [$clog2(WORDS)-1:0] address,
    input logic [BYTES-1:0] write,  // none for a read
    input logic [8*BYTES-1:0] write_data,
    output logic [8*BYTES-1:0] read_data  // from the next cycle, until the next read
);
    logic [8*BYTES-1:0] words[WORDS];

    always_ff @(posedge clock)
        if (enable) begin
            if (write == 0) read_data <= words[address];
            for (int i = 0; i < BYTES; i++)
                if (write[i]) words[address][8*i+:8] <= write_data[8*i+:8];
        end
endmodule
