// Turns the 16-byte lines in which an external transfer's runs come into the lines that they go to.
// It takes one and gives one in a cycle, and carries over the bytes that belong to the next.
module realigner
    import core_pkg::*, dma_pkg::*;
(
    input logic clock, reset,
    input logic starts,
    input side_t source, target,
    input word_t run_bytes,
    input logic fill,
    input word_t pattern,

    input logic in_valid,
    output logic in_ready,
    input line_t in_data,

    output logic out_valid,
    input logic out_ready,
    output word_t address,
    output beat_data_t out,
    output logic ends_run,
    output logic busy
);
    logic [1:0] run_valid;
    logic needs_run;
    word_t run_source, run_target;

    run_walker sources (
        .side(source),
        .valid(run_valid[0]),
        .taken(needs_run),
        .address(run_source),
        .*
    );
    run_walker targets (
        .side(target),
        .valid(run_valid[1]),
        .taken(needs_run),
        .address(run_target),
        .*
    );

    logic active;
    word_t left;
    logic [3:0] rotation;
    logic [1:0] run_offset;
    length_t arriving;  // the run's bytes in the next line that comes
    length_t carried;
    line_t carry;

    length_t wanted, available;
    logic needs_input, emits, steps;
    line_t rotated;

    assign wanted = bytes_in_line(address[3:0], left);
    assign ends_run = left == word_t'(wanted);
    assign needs_input = carried < wanted;
    assign available = needs_input ? carried + arriving : carried;
    assign emits = available >= wanted;
    assign in_ready = active && needs_input && (out_ready || !emits);
    assign out_valid = active && emits && (in_valid || !needs_input);
    assign steps = emits ? out_valid && out_ready : active && in_valid;
    assign needs_run = !active || (steps && emits && ends_run);
    assign busy = active || run_valid != 0;

    rotator rotator (.line(in_data), .first(rotation), .rotated);
    assign out = '{
        lanes: first_lanes(wanted) << address[3:0],
        data: fill ? word_to_lanes(pattern, run_offset) :
              overlay(rotated, carry, first_lanes(carried) << address[3:0])
    };

    always_ff @(posedge clock) begin
        if (needs_run) begin
            {active, address, left} <= {run_valid[0], run_target, run_bytes};
            run_offset <= run_target[1:0];
            rotation <= 4'(run_source - run_target);
            arriving <= 16 - length_t'(run_source % 16);
            carried <= 0;
        end else if (steps) begin
            if (needs_input) {carry, arriving} <= {rotated, 5'd16};
            carried <= emits ? available - wanted : available;
            if (emits) {address, left} <= {address + word_t'(wanted), left - word_t'(wanted)};
        end
        if (reset) active <= 0;
    end
endmodule
