// The broadcast bus. It keeps four lines of its stream: two that the next 16 bytes may straddle,
// one that is leaving its bank, and one that is being asked for. It goes first at the banks, so
// after a restart it never falls behind. It watches writes to its lines, so DMA cannot make them
// stale.
module bus
    import core_pkg::*;
#(
    parameter int BANKS = 16
) (
    input logic clock, reset,
    input logic seek,
    input ocm_address_t address,
    input length_t consumed,
    output logic ready,
    output line_t data,

    output ocm_request_t request,
    input line_t line,
    input ocm_request_t served[BANKS],
    output logic will_request,  // in the next cycle, if nothing is consumed in this one
    output ocm_line_t next_line
);
    localparam int LINES = 4;

    logic running, arriving;
    ocm_address_t position;
    ocm_line_t wanted;  // the first line not yet asked for
    logic [1:0] arriving_slot;
    ocm_line_t tags[LINES];
    line_t lines[LINES];

    logic [1:0] slot;
    logic [2:0] asked;  // lines from the present one on
    assign slot = position[5:4];
    assign asked = wanted[2:0] - position[6:4];

    assign ready = !running || asked - 3'(arriving) >= 2;
    rotator rotator (
        .line(overlay(lines[slot], lines[slot+2'd1], first_lanes(length_t'(position[3:0])))),
        .first(position[3:0]),
        .rotated(data)
    );

    assign request = '{valid: running && asked < 3'(LINES), line: wanted, default: '0};
    assign next_line = wanted + ocm_line_t'(request.valid);
    assign will_request = running && asked < 3'(LINES - 1);

    always_ff @(posedge clock) begin
        for (int i = 0; i < LINES; i++) begin
            automatic ocm_request_t other = served[int'(tags[i])%BANKS];
            lines[i] <= overlay(arriving && arriving_slot == 2'(i) ? line : lines[i], other.data,
                                other.valid && other.line == tags[i] ? other.write : 0);
        end
        if (request.valid) tags[wanted[1:0]] <= wanted;
        {arriving, arriving_slot} <= {request.valid && !seek, wanted[1:0]};
        position <= seek ? address : position + ocm_address_t'(consumed);
        wanted <= seek ? address[25:4] : next_line;
        running <= (running || seek) && !reset;
    end
endmodule
