// What a PE computes in one cycle.
module pe_alu
    import core_pkg::*, isa_pkg::*;
(
    input opcode_e opcode,
    input word_t a, b,
    input logic predicate,
    input word_t north, south, east, west,
    input logic [9:0] number,
    input word_t quotient,
    output word_t result
);
    logic less, shifts_out;
    assign less = $signed(a) < $signed(b);
    assign shifts_out = b[31:5] != 0;

    logic [5:0] zeros;
    word_t unused_normalised;
    normaliser normaliser (.value(b), .normalised(unused_normalised), .zeros);

    always_comb
        case (opcode)
            OP_VADD: result = a + b;
            OP_VSUB: result = a - b;
            OP_VAND: result = a & b;
            OP_VOR: result = a | b;
            OP_VXOR: result = a ^ b;
            OP_VMIN: result = less ? a : b;
            OP_VMAX: result = less ? b : a;
            OP_VSLL: result = shifts_out ? 0 : a << b[4:0];
            OP_VSRL: result = shifts_out ? 0 : a >> b[4:0];
            OP_VSRA: result = $signed(a) >>> (shifts_out ? 5'd31 : b[4:0]);
            OP_VSLT, OP_VPLT: result = word_t'(less);
            OP_VSEQ, OP_VPEQ: result = word_t'(a == b);
            OP_VSEL: result = predicate ? a : b;
            OP_VCLZ: result = word_t'(zeros);
            OP_VNORTH: result = north;
            OP_VSOUTH: result = south;
            OP_VEAST: result = east;
            OP_VWEST: result = west;
            OP_VID: result = word_t'(number);
            OP_VDIV, OP_VSQRT: result = quotient;
            default: result = b;
        endcase
endmodule
