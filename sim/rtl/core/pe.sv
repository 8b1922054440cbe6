// One processing element. It decides nothing but whether its predicate lets it write: array_pkg
// has the stages, and what each is told.
//
// Nothing in a PE calls a function: Verilator would then compile each PE apart, at great cost.
module pe
    import core_pkg::*, array_pkg::*;
#(
    parameter int LRM_BYTES = 4096
) (
    input logic clock, reset,
    input logic [9:0] number,

    input issue_stage_t issue_stage,
    input first_stage_t first,
    input second_stage_t second,
    input third_stage_t third,

    output word_t a,  // for the neighbours, and for vread
    input word_t north, south, east, west,
    output logic predicate,

    input piece_t load, store,
    input word_t load_data,
    output word_t store_data
);
    // Each stage's result, and whether this PE writes it.
    word_t first_value, third_value;
    quad_t second_values;
    logic first_enabled, second_enabled, third_enabled;

    quad_t a_registers, b_registers;
    word_t index, accumulator;
    pe_registers registers (
        .a_number(first.a),
        .b_number(first.b),
        .index_number(issue_stage.index),
        .accumulator_number(second.accumulator),
        .a(a_registers),
        .b(b_registers),
        .first_writes(first_enabled && first.destination.registers != 0),
        .second_writes(second_enabled ? second.destination.registers : 3'b0),
        .third_writes(third_enabled && third.destination.registers != 0 && !third.superseded),
        .first_number(first.destination.number),
        .second_number(second.destination.number),
        .third_number(third.destination.number),
        .*
    );

    lrm_access_t access;
    line_t lrm_data;
    always_comb begin
        access = issue_stage.access;
        if (issue_stage.per_pe) access.address = lrm_address_t'(word_t'(access.address) + index);
    end

    lrm #(.BYTES(LRM_BYTES)) lrm (
        .enabled(first_enabled),
        .read_data(lrm_data),
        .fills({third.destination.to_lrm, second.destination.to_lrm, first.destination.to_lrm}),
        .fill_slots({third.destination.slot, second.destination.slot, first.destination.slot}),
        .*
    );

    // The first stage.

    quad_t record;
    word_t b, element, quotient;
    logic [4:0] exponent;
    assign record = first.b_is_common ? first.common : b_registers;
    assign a = a_registers[0];
    widener operand_widener (.bits(lrm_data[3:0]), .element(first.lrm_type), .value(element));
    assign b = first.b_in_lrm ? element : record[0];
    assign first_enabled = first.enable && (predicate || !first.predicated);

    pe_alu alu (.opcode(first.opcode), .result(first_value), .*);

    divider divider (
        .step(first.divider),
        .opcode(first.opcode),
        .shift(first.divider_shift),
        .result(quotient),
        .*
    );

    line_t staged_a, staged_b;
    always_ff @(posedge clock) begin
        if (first.stages) begin
            staged_a <= first.a_in_lrm ? lrm_data : a_registers;
            for (int lane = 0; lane < 16; lane++)
                staged_b[lane] <= first.b_lanes[lane] ? record[lane/4][8*(lane%4)+:8] : 0;
        end
        {third_enabled, second_enabled} <= {second_enabled, first_enabled};
        if (first.sets_predicate && first_enabled) predicate <= first_value[0];
        if (reset) predicate <= 0;
    end

    // The second and third.

    word_t sum, product;
    pe_mac mac (.control(second.mac), .a(staged_a), .b(staged_b), .*);
    pe_multiplier multiplier (
        .control(first.multiply),
        .bounds(third.bounds),
        .result(product),
        .*
    );

    word_t loaded;
    widener load_widener (.bits(staged_a[3:0]), .element(second.load_type), .value(loaded));
    assign second_values = {staged_a[15:4], loaded};
    assign third_value = third.from_mac ? sum : product;
endmodule
