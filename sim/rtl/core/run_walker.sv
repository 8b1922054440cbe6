// Gives the address of each run on one side of an external transfer, in order.
module run_walker
    import core_pkg::*, dma_pkg::*;
(
    input logic clock, reset,
    input logic starts,
    input side_t side,
    output logic valid,
    input logic taken,
    output word_t address
);
    word_t starts_of[3];  // the present run, row of runs and plane of rows
    word_t left[3];
    logic [2:0] is_last;

    assign address = starts_of[0];
    always_comb for (int i = 0; i < 3; i++) is_last[i] = left[i] == 1;

    always_ff @(posedge clock) begin
        if (starts) begin
            valid <= !side.is_empty;
            for (int i = 0; i < 3; i++) {starts_of[i], left[i]} <= {side.start, side.counts[i]};
        end else if (valid && taken) begin
            automatic logic [1:0] stepping = !is_last[0] ? 0 : !is_last[1] ? 1 : 2;
            automatic word_t next = starts_of[stepping] + side.strides[stepping];
            valid <= is_last != '1;
            for (int i = 0; i < 3; i++)
                if (2'(i) <= stepping) begin
                    starts_of[i] <= next;
                    left[i] <= 2'(i) == stepping ? left[i] - 1 : side.counts[i];
                end
        end
        if (reset) valid <= 0;
    end
endmodule
