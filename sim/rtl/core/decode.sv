// The third stage. Besides decoding, it starts a hardware loop: the loop's first instruction is
// being fetched, and may be its last. So the count is read here, a stage before other registers.
module decode
    import core_pkg::*, pipeline_pkg::*;
(
    input logic clock, reset,
    input logic flush,

    input logic fetched_valid,
    input logic [63:0] fetched_bits,
    input place_t fetched_place,
    input logic fetched_is_loop,
    output logic takes,
    output loop_t new_loop,

    output register_t count_register,
    input word_t count_value,
    input stall_e count_stall,  // why that register is not ready

    input logic taken,  // by the issue stage
    output logic valid,
    output stall_e stall,  // why not
    output instruction_t instruction,
    output place_t place,
    output logic skips  // it is a loop with nothing to do
);
    logic occupied, is_loop;
    logic [63:0] bits;
    word_t rounds;

    decoder decoder (.bits, .instruction);

    assign count_register = bits[25:21];
    assign rounds = count_value + 32'($signed(bits[45:26]));
    assign skips = is_loop && (rounds == 0 || bits[63:46] == 0);
    assign new_loop = '{
        running: occupied && is_loop,
        start: place.lookup.pc + 8,
        finish: place.lookup.pc + 8 + 32'({bits[63:46], 2'b0}),
        rounds: rounds[30:0]
    };

    assign stall = occupied && is_loop ? count_stall : STALL_NONE;
    assign valid = occupied && stall == STALL_NONE;
    assign takes = !occupied || (valid && taken);

    always_ff @(posedge clock) begin
        if (takes) begin
            occupied <= fetched_valid;
            {bits, place, is_loop} <= {fetched_bits, fetched_place, fetched_is_loop};
        end
        if (reset || flush) occupied <= 0;
    end
endmodule
