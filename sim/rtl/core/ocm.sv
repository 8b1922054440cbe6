// On-chip memory: single-ported banks of 16-byte lines, behind a crossbar. Each bank serves the
// lowest-numbered port that asks for it.
module ocm
    import core_pkg::*;
#(
    parameter int BYTES = 4 * 1024 * 1024,
    parameter int BANKS = 16,
    parameter int PORTS = 21
) (
    input logic clock,
    input ocm_request_t requests[PORTS],
    output logic [PORTS-1:0] granted,
    output line_t lines[PORTS],  // in the cycle after a grant
    output ocm_request_t served[BANKS]
);
    localparam int BANK_LINES = (BYTES / 16 + BANKS - 1) / BANKS;
    typedef logic [$clog2(BANKS)-1:0] bank_t;

    logic [BANKS-1:0] wins[PORTS];
    always_comb begin
        automatic logic [BANKS-1:0] wanted = '0;
        for (int port = 0; port < PORTS; port++) begin
            automatic logic [BANKS-1:0] wants =
                BANKS'(requests[port].valid) << int'(requests[port].line) % BANKS;
            wins[port] = wants & ~wanted;
            granted[port] = wins[port] != 0;
            wanted |= wants;
        end
    end

    line_t bank_lines[BANKS];
    for (genvar bank = 0; bank < BANKS; bank++) begin : g_bank
        always_comb begin
            served[bank] = '0;
            for (int port = 0; port < PORTS; port++)
                served[bank] |= wins[port][bank] ? requests[port] : '0;
        end

        sram_1p #(.WORDS(BANK_LINES), .BYTES(16)) sram (
            .clock,
            .enable(served[bank].valid),
            .address($clog2(BANK_LINES)'(int'(served[bank].line) / BANKS)),
            .write(served[bank].write),
            .write_data(served[bank].data),
            .read_data(bank_lines[bank])
        );
    end

    for (genvar port = 0; port < PORTS; port++) begin : g_port
        bank_t asked;
        always_ff @(posedge clock) asked <= bank_t'(int'(requests[port].line) % BANKS);
        assign lines[port] = bank_lines[asked];
    end
endmodule
