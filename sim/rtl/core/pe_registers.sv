// A PE's 32 registers, in four banks, so that any four in a row can be read or written at once.
// Each stage has a write port, and the earlier stage wins, since its instruction is the later one.
module pe_registers
    import core_pkg::*;
(
    input logic clock, reset,
    input register_t a_number, b_number, index_number, accumulator_number,
    output quad_t a, b,
    output word_t index, accumulator,

    input logic first_writes, third_writes,
    input logic [2:0] second_writes,  // how many
    input register_t first_number, second_number, third_number,
    input word_t first_value, third_value,
    input quad_t second_values
);
    word_t a_words[4], b_words[4], index_words[4], accumulator_words[4];

    for (genvar bank = 0; bank < 4; bank++) begin : g_bank
        word_t words[8];

        // Of four registers in a row, those that wrap round to this bank are in its next word.
        localparam logic [3:0] WRAPS = 4'b1110 << bank;
        logic [2:0] second_word;
        assign second_word = second_number[4:2] + 3'(WRAPS[second_number[1:0]]);

        assign a_words[bank] = words[a_number[4:2]+3'(WRAPS[a_number[1:0]])];
        assign b_words[bank] = words[b_number[4:2]+3'(WRAPS[b_number[1:0]])];
        assign index_words[bank] = words[index_number[4:2]];
        assign accumulator_words[bank] = words[accumulator_number[4:2]];

        always_ff @(posedge clock) begin
            automatic logic [1:0] place = 2'(bank) - second_number[1:0];
            if (third_writes && third_number[1:0] == bank) words[third_number[4:2]] <= third_value;
            if (3'(place) < second_writes) words[second_word] <= second_values[place];
            if (first_writes && first_number[1:0] == bank) words[first_number[4:2]] <= first_value;
            if (reset) words <= '{default: 0};
        end
    end

    always_comb
        for (int i = 0; i < 4; i++) begin
            a[i] = a_words[a_number[1:0]+2'(i)];
            b[i] = b_words[b_number[1:0]+2'(i)];
        end
    assign index = index_words[index_number[1:0]];
    assign accumulator = accumulator_words[accumulator_number[1:0]];
endmodule
