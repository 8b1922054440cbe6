// From the program counter to a decoded instruction: three stages, with the instruction cache.
module front_end
    import core_pkg::*, isa_pkg::*, pipeline_pkg::*, dma_pkg::*;
#(
    parameter int ICACHE_BYTES = 256 * 1024,
    parameter int ICACHE_LINE_BYTES = 4096
) (
    input logic clock, reset, warm,
    input word_t entry,

    input logic taken,
    output logic valid,
    output stall_e stall,
    output instruction_t instruction,
    output place_t place,
    output logic skips,

    output register_t count_register,
    input word_t count_value,
    input stall_e count_stall,

    // The instruction in the issue stage, which may jump, or have missed the cache.
    input logic turn_valid,
    input place_t turn,
    input logic jumps,
    input word_t jump_target,
    output logic refilled,

    output logic burst_valid,
    input logic burst_ready,
    output burst_t burst,
    input logic beat_valid,
    input line_t beat
);
    logic read, fetched_valid, fetched_is_loop, decode_takes;
    word_t next_pc, pc;
    logic [63:0] fetched_bits;
    lookup_t lookup;
    loops_t loops;
    loop_t new_loop;

    assign fetched_is_loop = (fetched_bits & LOOP_MASK) == LOOP_PATTERN && lookup.missed == 0;

    icache #(.BYTES(ICACHE_BYTES), .LINE_BYTES(ICACHE_LINE_BYTES)) icache (
        .bits(fetched_bits),
        .turn(turn.lookup),
        .*
    );

    fetch fetch (
        .restart(jumps || refilled),
        .restart_is_jump(!refilled),
        .target(refilled ? turn.lookup.pc : jump_target),
        .restart_loops(turn.loops),
        .taken(decode_takes),
        .valid(fetched_valid),
        .is_long(lookup.is_long),
        .is_loop(fetched_is_loop),
        .*
    );

    decode decode (
        .flush(jumps || refilled),
        .fetched_place({lookup, loops}),
        .takes(decode_takes),
        .*
    );
endmodule
