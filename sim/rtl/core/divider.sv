// Long division and square roots, three bits a cycle, for the control core and for each PE. It also
// finds the ratio and the exponent from which vlog starts. pipeline_pkg has the order of its steps.
module divider
    import core_pkg::*, isa_pkg::*, pipeline_pkg::*;
(
    input logic clock,
    input divider_step_e step,
    input opcode_e opcode,  // these two stay as they are throughout
    input logic [4:0] shift,
    input word_t a, b,  // taken in the first step
    output word_t result,
    output logic [4:0] exponent
);
    localparam word_t ROOT_TWO = 1518500250;  // in Q30

    word_t dividend, divisor;
    logic negative, overflows;
    word_t rest;
    logic [65:0] digits;  // still to be brought down, from the top
    logic [32:0] quotient;

    logic is_root, is_signed, wants_rest;
    assign is_root = opcode == OP_VSQRT;
    assign is_signed = !(opcode inside {OP_DIVU, OP_REMU});
    assign wants_rest = opcode inside {OP_REM, OP_REMU};

    word_t normalised, size;
    logic [5:0] zeros;
    normaliser normaliser (.value($signed(divisor) > 1 ? divisor : 1), .*);
    assign size = wants_rest ? rest : quotient[31:0];

    always_ff @(posedge clock)
        case (step)
            DIVIDER_CAPTURE: {dividend, divisor} <= {a, b};
            DIVIDER_NORMALISE: {divisor, exponent} <= {normalised >> 1, 5'(6'd31 - zeros)};
            DIVIDER_MAGNITUDES:
            if (opcode == OP_VLOG) begin  // (m - 1) / (m + 1), with m halved if that is nearer 1
                negative <= divisor > ROOT_TWO;
                exponent <= exponent + 5'(divisor > ROOT_TWO);
                dividend <= divisor > ROOT_TWO ? 2 ** 31 - divisor : divisor - 2 ** 30;
                divisor <= divisor + (divisor > ROOT_TWO ? 2 ** 31 : 2 ** 30);
            end else if (is_root) begin
                negative <= 0;
                dividend <= divisor[31] ? 0 : divisor;
            end else begin
                // RISC-V's quotient by zero is all ones, whatever the sign.
                negative <= is_signed && (opcode != OP_DIV || divisor != 0) &&
                    dividend[31] != (divisor[31] && !wants_rest);
                if (is_signed && dividend[31]) dividend <= -dividend;
                if (is_signed && divisor[31]) divisor <= -divisor;
            end
            DIVIDER_ALIGN: begin
                automatic logic [64:0] aligned = 65'(dividend) << shift;
                rest <= is_root ? 0 : aligned[64:33];
                digits <= is_root ? 66'(aligned) : {aligned[32:0], 33'b0};
                quotient <= 0;
                overflows <= aligned[64:33] >= divisor;
            end
            DIVIDER_ITERATE: begin
                automatic word_t left = rest;
                automatic logic [32:0] found = quotient;
                for (int i = 0; i < DIVIDER_BITS; i++) begin
                    automatic logic [33:0] partial =
                        is_root ? {left, digits[65-2*i-:2]} : 34'({left, digits[65-i]});
                    automatic logic [33:0] trial = is_root ? {found[31:0], 2'b01} : 34'(divisor);
                    automatic logic [34:0] difference = 35'(partial) - 35'(trial);
                    left = word_t'(difference[34] ? partial : difference[33:0]);
                    found = {found[31:0], !difference[34]};
                end
                {rest, quotient} <= {left, found};
                digits <= is_root ? digits << 2 * DIVIDER_BITS : digits << DIVIDER_BITS;
            end
            DIVIDER_FINISH:
            if (opcode == OP_VDIV && dividend == 0) result <= 0;
            else if (opcode == OP_VDIV && (overflows || quotient[32:31] != 0))
                result <= negative ? 32'h80000000 : 32'h7fffffff;
            else result <= negative ? -size : size;
            default: ;
        endcase
endmodule
