// Turns an instruction's bits into work for each unit, the registers that it must wait for, and the
// beats that it takes.
module decoder
    import core_pkg::*, isa_pkg::*, pipeline_pkg::*, series_pkg::*;
(
    input logic [63:0] bits,
    output instruction_t instruction
);
    logic [12:0] meaning;
    opcode_e opcode;
    form_e form;

    always_comb begin
        meaning = 0;
        for (int i = 0; i < ENCODINGS; i++)
            meaning |= (bits & MASKS[i]) == PATTERNS[i] ? MEANINGS[i] : 0;
    end
    assign opcode = opcode_e'(meaning[12:6]);
    assign form = form_e'(meaning[5:0]);

    scalar_op_t scalar;
    array_op_t array;
    dma_op_t dma;
    registers_used_t used;
    beat_t last_beat;
    assign instruction = {scalar, array, dma, used, last_beat};

    register_t rd, rs1, rs2, d, a, b;
    word_t immediate;
    source_e b_source;
    type_e lrm_type, b_type;
    lrm_operand_t lrm;
    logic [11:0] count;
    logic predicated;
    operand_fields fields (.bits(bits[63:7]), .*);

    scalar_unit_e scalar_unit;
    array_unit_e array_unit;
    always_comb begin
        case (opcode)
            OP_MUL, OP_MULH, OP_MULHSU, OP_MULHU: scalar_unit = SCALAR_MULTIPLY;
            OP_DIV, OP_DIVU, OP_REM, OP_REMU: scalar_unit = SCALAR_DIVIDE;
            OP_LB, OP_LH, OP_LW, OP_LBU, OP_LHU: scalar_unit = SCALAR_LOAD;
            OP_SB, OP_SH, OP_SW: scalar_unit = SCALAR_STORE;
            OP_VREAD, OP_VANY: scalar_unit = SCALAR_FROM_ARRAY;
            default: scalar_unit = SCALAR_ALU;
        endcase
        case (opcode)
            OP_VADD, OP_VSUB, OP_VAND, OP_VOR, OP_VXOR, OP_VMIN, OP_VMAX, OP_VSLL, OP_VSRL, OP_VSRA,
            OP_VSLT, OP_VSEQ, OP_VSEL, OP_VPLT, OP_VPEQ, OP_VMOV, OP_VCLZ, OP_VNORTH, OP_VSOUTH,
            OP_VEAST, OP_VWEST, OP_VID, OP_VREAD: array_unit = ARRAY_ALU;
            OP_VMUL, OP_VFMUL, OP_VRQ, OP_VRQ_WIDE, OP_VRQ_EVEN, OP_VRQ_WIDE_EVEN:
            array_unit = ARRAY_MULTIPLY;
            OP_VDIV, OP_VSQRT: array_unit = ARRAY_DIVIDE;
            OP_VLOG, OP_VEXP, OP_VSIN, OP_VCOS: array_unit = ARRAY_FUNCTION;
            OP_VMAC, OP_VDOT: array_unit = ARRAY_MAC;
            OP_VLOAD, OP_VSTORE: array_unit = ARRAY_MOVE;
            default: array_unit = ARRAY_NONE;
        endcase
    end

    assign scalar = {opcode, scalar_unit, rd, rs1, rs2, !(form inside {FORM_R, FORM_B}), immediate};
    assign array = {opcode, array_unit, d, a, b, b_source, lrm_type, b_type, lrm, count,
                    form inside {FORM_SHORT_V, FORM_SHORT_X, FORM_SHORT_BUS, FORM_SHORT_IMMEDIATE}
                        ? 6'b0 : bits[31:26],
                    predicated};

    always_comb begin
        dma.sets = opcode == OP_DMA_SET;
        dma.starts = opcode inside {OP_DMA_START, OP_DMA_FILL};
        dma.fills = opcode == OP_DMA_FILL;
        dma.waits = opcode == OP_DMA_WAIT;
        dma.engine = form == FORM_SET ? bits[27:26] : bits[8:7];
        dma.number = form == FORM_SHORT_SET_TO_A_CONSTANT ? 8'(bits[12:9]) :
                     dma.sets ? 8'(bits[19:16]) : bits[23:16];
    end

    function automatic word_t run_of(register_t first, logic [5:0] registers);
        return ~(32'hffffffff << registers) << first;
    endfunction

    // The registers that `count` packed elements fill.
    function automatic logic [5:0] filled(type_e element);
        return 6'(((count << size_of(element)) + 12'd3) >> 2);
    endfunction

    logic is_mac, has_a, has_d;
    assign is_mac = array_unit == ARRAY_MAC;
    assign has_a = !(array_unit inside {ARRAY_NONE, ARRAY_FUNCTION}) && !(is_mac && lrm.read) &&
        !(opcode inside {OP_VMOV, OP_VCLZ, OP_VSQRT, OP_VID, OP_VLOAD});
    assign has_d = array_unit != ARRAY_NONE && !lrm.write &&
        !(opcode inside {OP_VPLT, OP_VPEQ, OP_VREAD});

    // The predicate is set and used in the same stage, so nothing ever waits for it.
    always_comb begin
        used = '0;
        if (has_d) used.writes = run_of(d, opcode == OP_VLOAD ? 6'(count) : 1);
        if (has_a) used.reads = run_of(a, is_mac || opcode == OP_VSTORE ? filled(lrm_type) : 1);
        if (b_source == B_REGISTER)
            used.reads |= run_of(b, is_mac ? filled(b_type) : requantises(opcode) ? 4 : 1);
        if (predicated) used.reads |= used.writes;
        if (lrm.per_pe) used.index = run_of(lrm.index, 1);
        if (opcode == OP_VMAC) used.accumulator = used.writes;
        used.is_mac = is_mac;
        used.latency = latency_of(array_unit);
    end

    always_comb
        if (is_mac) last_beat = beat_t'((count - 12'd1) >> elements_shift(lrm_type, b_type));
        else if (array_unit == ARRAY_FUNCTION) last_beat = last_term(opcode) + 2;
        else if (array_unit == ARRAY_DIVIDE || scalar_unit == SCALAR_DIVIDE)
            last_beat = beat_t'(DIVIDE_BEATS - 1);
        else last_beat = 0;
endmodule
