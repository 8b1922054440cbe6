// What the control core computes in the cycle of issue: RV32I's results, addresses and branches.
module scalar_alu
    import core_pkg::*, isa_pkg::*;
(
    input opcode_e opcode,
    input word_t a, b, immediate, pc, core_number,
    input logic b_is_immediate,
    input logic skips,  // a loop that has nothing to do, and jumps to its end
    output word_t sum,  // a + immediate
    output word_t result,
    output logic jumps,
    output word_t target
);
    word_t operand, relative;
    logic less, below;

    assign operand = b_is_immediate ? immediate : b;
    assign sum = a + immediate;
    assign relative = pc + immediate;
    assign less = $signed(a) < $signed(operand);
    assign below = a < operand;
    assign target = opcode == OP_JALR ? sum & ~32'b1 : relative;

    always_comb
        case (opcode)
            OP_AUIPC: result = relative;
            OP_JAL, OP_JALR: result = pc + 4;
            OP_ADD: result = a + b;
            OP_SUB: result = a - b;
            OP_SLT, OP_SLTI: result = word_t'(less);
            OP_SLTU, OP_SLTIU: result = word_t'(below);
            OP_XOR, OP_XORI: result = a ^ operand;
            OP_OR, OP_ORI: result = a | operand;
            OP_AND, OP_ANDI: result = a & operand;
            OP_SLL, OP_SLLI: result = a << operand[4:0];
            OP_SRL, OP_SRLI: result = a >> operand[4:0];
            OP_SRA, OP_SRAI: result = $signed(a) >>> operand[4:0];
            OP_CORE: result = core_number;
            default: result = sum;  // also lui, and an address that steps
        endcase

    always_comb
        case (opcode)
            OP_JAL, OP_JALR: jumps = 1;
            OP_BEQ: jumps = a == b;
            OP_BNE: jumps = a != b;
            OP_BLT: jumps = less;
            OP_BGE: jumps = !less;
            OP_BLTU: jumps = below;
            OP_BGEU: jumps = !below;
            default: jumps = skips;
        endcase
endmodule
