// The control core's registers, with the units that write them. The ALU writes in the cycle of
// issue, the multiplier two cycles later, and OCM and the array three.
module scalar_core
    import core_pkg::*, isa_pkg::*, pipeline_pkg::*;
(
    input logic clock, reset,
    input word_t core_number,

    input logic valid, issues, active, is_last,
    input beat_t beat,
    input scalar_op_t op,
    input word_t pc,
    input logic skips,
    output stall_e stall,

    output word_t a, b, sum,
    output logic jumps,
    output word_t jump_target,
    input word_t loaded, from_array,

    input register_t count_register,  // of a loop that is being decoded
    output word_t count_value,
    output stall_e count_stall,

    output word_t call_number,  // a7
    output word_t [2:0] call_arguments  // a0 to a2
);
    localparam word_t CALL_REGISTERS = 1 << 17 | 7 << 10;

    typedef struct packed {
        scalar_unit_e unit;
        register_t rd;
        logic live;  // until a later instruction writes the same register
    } late_t;

    word_t x[32];
    late_t late[1:3];  // by the cycles since their issue

    assign a = x[op.rs1];
    assign b = x[op.rs2];
    assign count_value = x[count_register];
    assign call_number = x[17];
    assign call_arguments = {x[12], x[11], x[10]};

    // The units.

    word_t result, quotient, product_word, fetched;
    logic would_jump;
    scalar_alu alu (
        .opcode(op.opcode),
        .immediate(op.immediate),
        .b_is_immediate(op.b_is_immediate),
        .jumps(would_jump),
        .target(jump_target),
        .*
    );
    assign jumps = issues && would_jump;

    logic divides;
    logic [4:0] unused_exponent;
    assign divides = op.unit == SCALAR_DIVIDE;
    divider divider (
        .step(active && divides ? divider_step(beat, 0) : DIVIDER_IDLE),
        .opcode(op.opcode),
        .shift(5'b0),
        .result(quotient),
        .exponent(unused_exponent),
        .*
    );

    logic signed [32:0] left, right;
    logic [63:0] product;
    logic [1:0] wants_low;
    always_ff @(posedge clock) begin
        if (op.unit == SCALAR_MULTIPLY) begin
            left <= {a[31] && op.opcode != OP_MULHU, a};
            right <= {b[31] && op.opcode == OP_MULH, b};
        end
        product <= 64'(left) * 64'(right);
        wants_low <= {wants_low[0], op.opcode == OP_MUL};
    end
    assign product_word = wants_low[1] ? product[31:0] : product[63:32];
    assign fetched = late[3].unit == SCALAR_LOAD ? loaded : from_array;

    // Waiting for results.

    word_t pending, loading;
    always_comb begin
        {pending, loading} = '0;
        for (int age = 1; age <= 3; age++) begin
            pending |= word_t'(late[age].live) << late[age].rd;
            loading |= word_t'(late[age].live && late[age].unit == SCALAR_LOAD) << late[age].rd;
        end
    end

    function automatic stall_e stall_for(word_t registers);
        registers[0] = 0;
        if ((registers & loading) != 0) return STALL_SCALAR_LOAD;
        return (registers & pending) != 0 ? STALL_RESULT : STALL_NONE;
    endfunction

    assign stall = stall_for(op.opcode == OP_ECALL ? CALL_REGISTERS : 1 << op.rs1 | 1 << op.rs2);

    always_comb
        if (valid && (beat == 0 || divides) && op.rd == count_register && op.rd != 0)
            count_stall = op.unit == SCALAR_LOAD ? STALL_SCALAR_LOAD : STALL_RESULT;
        else count_stall = stall_for(1 << count_register);

    // Writing them.

    logic writes_now;
    word_t value_now;
    assign writes_now = divides ? active && is_last : issues && op.unit == SCALAR_ALU;
    assign value_now = divides ? quotient : result;

    function automatic late_t aged(late_t earlier);
        if (issues && earlier.rd == op.rd) earlier.live = 0;
        return earlier;
    endfunction

    always_ff @(posedge clock) begin
        late[1] <= issues && op.unit != SCALAR_ALU && !divides ? {op.unit, op.rd, 1'b1} : '0;
        late[2] <= aged(late[1]);
        late[3] <= late[2].unit == SCALAR_MULTIPLY ? '0 : aged(late[2]);
        if (late[3].live) x[late[3].rd] <= fetched;
        if (late[2].live && late[2].unit == SCALAR_MULTIPLY) x[late[2].rd] <= product_word;
        if (writes_now) x[op.rd] <= value_now;
        x[0] <= 0;
        if (reset) begin
            x <= '{default: 0};
            late <= '{default: late_t'(0)};
        end
    end
endmodule
