// The control core's loads and stores. After the issue, one cycle asks the bank, the next brings
// the line, and the last picks the bytes. An access that straddles two lines uses both their banks.
module scalar_memory
    import core_pkg::*, isa_pkg::*;
#(
    parameter int BANKS = 16
) (
    input logic clock, reset,
    input logic accesses, issues,
    input opcode_e opcode,
    input ocm_address_t address,
    input word_t value,
    output word_t loaded,  // three cycles after the issue

    // Only the bus goes before it, so it looks ahead and is never refused.
    input logic bus_will_request,
    input ocm_line_t bus_next_line,
    output logic bank_taken,

    output ocm_request_t requests[2],
    input line_t lines[2]
);
    typedef struct packed {
        type_e element;
        logic [3:0] offset;
    } pick_t;

    type_e element;
    logic stores;
    logic [1:0][15:0] lanes;
    ocm_line_t line;

    always_comb
        case (opcode)
            OP_LB, OP_SB: element = I8;
            OP_LBU: element = U8;
            OP_LH, OP_SH: element = I16;
            OP_LHU: element = U16;
            default: element = I32;
        endcase
    assign stores = opcode inside {OP_SB, OP_SH, OP_SW};
    assign lanes = word_t'(first_lanes(1 << size_of(element))) << address[3:0];
    assign line = address[25:4];

    function automatic logic shares_bank_with_bus(ocm_line_t other);
        return int'(other) % BANKS == int'(bus_next_line) % BANKS;
    endfunction

    assign bank_taken = accesses && bus_will_request &&
        (shares_bank_with_bus(line) || (lanes[1] != 0 && shares_bank_with_bus(line + 1)));

    pick_t picks[3];
    line_t arrived;
    word_t aligned;
    rotator #(.BYTES(4)) rotator (.line(arrived), .first(picks[2].offset), .rotated(aligned));
    widener widener (.bits(aligned), .element(picks[2].element), .value(loaded));

    always_ff @(posedge clock) begin
        for (int i = 0; i < 2; i++)
            requests[i] <= '{
                valid: accesses && issues && lanes[i] != 0 && !reset,
                line: line + ocm_line_t'(i),
                write: stores ? lanes[i] : 0,
                data: word_to_lanes(value, address[1:0])
            };
        picks[0] <= {element, address[3:0]};
        picks[1] <= picks[0];
        picks[2] <= picks[1];
        arrived <= overlay(lines[0], lines[1], first_lanes(length_t'(picks[1].offset)));
    end
endmodule
