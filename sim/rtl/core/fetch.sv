// The first two stages: chooses the next address, and has the cache's answer a cycle later. The
// hardware loops go round here, which is why that costs nothing.
module fetch
    import core_pkg::*, pipeline_pkg::*;
(
    input logic clock, reset,
    input word_t entry,

    input logic restart,  // at `target`, with `restart_loops`
    input logic restart_is_jump,  // so the target may be the end of a loop
    input word_t target,
    input loops_t restart_loops,

    input logic taken,  // by the decode stage
    input loop_t new_loop,  // that the instruction before this one starts, if it is running
    output logic valid,
    output loops_t loops,

    output logic read,
    output word_t next_pc, pc,
    input logic is_long, is_loop
);
    typedef struct packed {
        word_t pc;
        loops_t loops;
    } position_t;

    function automatic position_t go_round(word_t address, loops_t now);
        position_t next = '{pc: address, loops: now};
        logic ends_inner = now.inner.running && address == now.inner.finish;
        logic ends_outer = now.outer.running && address == now.outer.finish;
        if (ends_inner && now.inner.rounds == 1) begin
            next.loops.inner = now.outer;
            next.loops.outer.running = 0;
            if (ends_outer && now.outer.rounds == 1) next.loops.inner.running = 0;
            else if (ends_outer) begin
                next.pc = now.outer.start;
                next.loops.inner.rounds = now.outer.rounds - 1;
            end
        end else if (ends_inner) begin
            next.pc = now.inner.start;
            next.loops.inner.rounds = now.inner.rounds - 1;
        end
        return next;
    endfunction

    logic jumped;
    loops_t started;  // before `new_loop`
    position_t next;

    assign loops = new_loop.running ? {started.inner, new_loop} : started;
    assign read = !valid || taken;
    assign next_pc = next.pc;

    // The length comes last, from the cache, so each choice is worked out in full.
    always_comb
        if (!valid) next = jumped ? go_round(pc, started) : {pc, started};
        else if (is_loop) next = {pc + 32'd8, loops};
        else next = is_long ? go_round(pc + 8, loops) : go_round(pc + 4, loops);

    always_ff @(posedge clock)
        if (reset) {valid, jumped, pc, started} <= {2'b00, entry, loops_t'(0)};
        else if (restart)
            {valid, jumped, pc, started} <= {1'b0, restart_is_jump, target, restart_loops};
        else if (read) {valid, pc, started} <= {1'b1, next};
endmodule
