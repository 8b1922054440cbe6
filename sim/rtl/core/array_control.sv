// Turns each beat of an array instruction into what the PEs do in each of their stages.
module array_control
    import core_pkg::*, isa_pkg::*, pipeline_pkg::*, array_pkg::*, series_pkg::*;
(
    input logic clock, reset,
    input logic valid, issues, active, is_last,
    input beat_t beat,
    input array_op_t op,
    input word_t scalar_a, scalar_b, scalar_sum,
    output logic lrm_pending,

    input line_t bus_data,
    output length_t bus_bytes,

    output issue_stage_t issue_stage,
    output first_stage_t first,
    output second_stage_t second,
    output third_stage_t third
);
    localparam bounds_t INT32 = '{wraps: 0, low: 32'h80000000, high: 32'h7fffffff};

    logic is_mac, works;
    assign is_mac = op.unit == ARRAY_MAC;
    assign works = active && op.unit != ARRAY_NONE;

    // This beat's part of the operands.

    length_t elements, a_bytes, b_bytes;
    always_comb begin
        automatic length_t most = 1 << elements_shift(op.lrm_type, op.b_type);
        elements = length_t'(op.count);
        if (is_mac) elements = is_last ? (elements - 1 & most - 1) + 1 : most;
        a_bytes = elements << size_of(op.lrm_type);
        b_bytes = requantises(op.opcode) ? 16 : elements << size_of(op.b_type);
    end

    logic takes_operands;
    assign takes_operands = is_mac ? active : issues;
    assign bus_bytes = takes_operands && op.b_source == B_BUS ? b_bytes : 0;

    word_t bus_element;
    widener widener (.bits(bus_data[3:0]), .element(op.b_type), .value(bus_element));

    lrm_address_t start, address, next_address;
    register_t a, b, next_a, next_b;
    assign start = lrm_address_t'(op.lrm.steps ? scalar_a : scalar_sum);
    assign {address, a, b} = beat == 0 ? {start, op.a, op.b} : {next_address, next_a, next_b};

    always_ff @(posedge clock) begin
        next_address <= address + lrm_address_t'(a_bytes);
        next_a <= a + a_bytes / 4;
        next_b <= b + b_bytes / 4;
    end

    // The issue stage: LRM's port.

    logic reads, writes, drain;
    slot_t slot, drain_slot;
    assign reads = takes_operands && op.lrm.read;
    assign writes = issues && op.lrm.write;
    assign issue_stage = {
        reads, writes, address, a_bytes, slot, drain, drain_slot, op.lrm.per_pe, op.lrm.index
    };

    store_order store_order (
        .port_is_free(!(valid && op.lrm.read)),
        .reads(op.lrm.read),
        .per_pe(op.lrm.per_pe),
        .bytes(15'(op.count) << size_of(op.lrm_type)),
        .latency(latency_of(op.unit)),
        .results({third.destination, second.destination, first.destination}),
        .pending(lrm_pending),
        .*
    );

    // The later stages.

    destination_t destination;
    assign destination = '{
        registers: op.lrm.write || op.opcode inside {OP_VPLT, OP_VPEQ, OP_VREAD} ? 0 :
                   op.opcode == OP_VLOAD ? 3'(op.count) : 1,
        number: op.d,
        to_lrm: op.lrm.write,
        slot: beat == 0 ? slot : slot - 1
    };

    function automatic multiply_t multiplication();
        multiply_t once = '0;
        if (op.unit == ARRAY_MULTIPLY) begin
            once.enable = 1;
            once.shift = op.shift;
            if (requantises(op.opcode))
                {once.x, once.y, once.scale} = {X_BIASED, Y_RECORD, SCALE_RECORD};
            if (op.opcode inside {OP_VRQ_EVEN, OP_VRQ_WIDE_EVEN}) once.rounding = HALF_TO_EVEN;
        end
        return op.unit == ARRAY_FUNCTION ? series_term(op.opcode, beat, op.shift) : once;
    endfunction

    function automatic first_stage_t first_stage();
        first_stage_t stage = '0;
        stage.enable = 1;
        {stage.opcode, stage.a, stage.b, stage.lrm_type} = {op.opcode, a, b, op.lrm_type};
        stage.a_in_lrm = op.lrm.read && op.b_source != B_LRM;
        stage.b_in_lrm = op.b_source == B_LRM;
        stage.b_is_common = op.b_source != B_REGISTER;
        stage.common = bus_data;
        if (op.b_source != B_BUS) stage.common[0] = op.b_source == B_SCALAR ? scalar_b : scalar_sum;
        else if (!is_mac) stage.common[0] = bus_element;
        stage.b_lanes = first_lanes(b_bytes);
        stage.stages = is_mac || op.unit == ARRAY_MOVE;
        stage.predicated = op.predicated;
        stage.sets_predicate = op.opcode inside {OP_VPLT, OP_VPEQ};
        stage.multiply = multiplication();
        if (op.unit == ARRAY_DIVIDE || op.opcode == OP_VLOG)
            stage.divider = divider_step(beat, op.opcode == OP_VLOG);
        stage.divider_shift = op.opcode == OP_VLOG ? 30 : op.shift[4:0];
        if (op.unit inside {ARRAY_ALU, ARRAY_DIVIDE} && is_last) stage.destination = destination;
        return stage;
    endfunction

    // What is on its way to the second and third stages.
    second_stage_t before_second;
    third_stage_t before_third[2];
    bounds_t bounds;

    function automatic second_stage_t second_stage();
        second_stage_t stage = '0;
        logic follows_same_sum = before_second.mac.enable && before_second.accumulator == op.d;
        stage.mac = '{enable: is_mac, a_type: op.lrm_type, b_type: op.b_type, start: FROM_SUM};
        if (beat == 0 && op.opcode == OP_VDOT) stage.mac.start = FROM_ZERO;
        else if (!follows_same_sum) stage.mac.start = FROM_REGISTER;
        stage.accumulator = op.d;
        stage.load_type = op.lrm_type;
        if (op.unit == ARRAY_MOVE) stage.destination = destination;
        return stage;
    endfunction

    function automatic third_stage_t third_stage();
        third_stage_t stage = '0;
        stage.from_mac = is_mac;
        case (op.opcode)
            OP_VRQ, OP_VRQ_EVEN: stage.bounds = bounds;
            OP_VSIN, OP_VCOS: stage.bounds = '{wraps: 0, low: -ONE, high: ONE};
            default: stage.bounds = INT32;
        endcase
        stage.bounds.wraps = op.opcode == OP_VMUL;
        if (op.unit == ARRAY_FUNCTION ? beat == last_term(op.opcode) :
            op.unit inside {ARRAY_MULTIPLY, ARRAY_MAC} && is_last)
            stage.destination = destination;
        return stage;
    endfunction

    always_ff @(posedge clock) begin
        first <= works ? first_stage() : '0;
        before_second <= works ? second_stage() : '0;
        before_third[0] <= works ? third_stage() : '0;
        second <= before_second;
        before_third[1] <= before_third[0];
        third <= before_third[1];
        third.superseded <= first.destination.registers != 0 &&
            first.destination.number == before_third[1].destination.number;
        if (issues && op.opcode == OP_VBOUNDS) {bounds.low, bounds.high} <= {scalar_a, scalar_b};
        if (reset) begin
            {first, before_second, second, third} <= '0;
            before_third <= '{default: '0};
            bounds <= INT32;
        end
    end
endmodule
