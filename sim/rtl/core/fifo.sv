// A queue in flip-flops. Its user pushes only while there is room, and pops only what is there.
module fifo #(
    parameter int WIDTH = 1,
    parameter int DEPTH = 2  // a power of two
) (
    input logic clock, reset,
    input logic push, pop,
    input logic [WIDTH-1:0] newest,
    output logic [WIDTH-1:0] oldest,
    output logic [$clog2(DEPTH):0] count
);
    typedef logic [$clog2(DEPTH)-1:0] index_t;

    logic [WIDTH-1:0] entries[DEPTH];
    logic [$clog2(DEPTH):0] pushed, popped;

    assign count = pushed - popped;
    assign oldest = entries[index_t'(popped)];

    always_ff @(posedge clock) begin
        if (push) entries[index_t'(pushed)] <= newest;
        if (push) pushed <= pushed + 1;
        if (pop) popped <= popped + 1;
        if (reset) {pushed, popped} <= '0;
    end
endmodule
