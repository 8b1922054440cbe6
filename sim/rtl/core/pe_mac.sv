// A PE's sixteen 8-bit multipliers. A 16-bit element is a signed or unsigned high byte and an
// unsigned low one, so it takes two of them, or four with another such. They are summed in four
// groups, of one weight each, and the next stage adds those to the accumulator.
module pe_mac
    import core_pkg::*, array_pkg::*;
(
    input logic clock,
    input mac_t control,  // of the second stage
    input line_t a, b,
    input word_t accumulator,
    output word_t sum  // in the third stage
);
    typedef logic signed [19:0] partial_t;

    logic a_is_wide, b_is_wide;
    assign a_is_wide = control.a_type inside {I16, U16};
    assign b_is_wide = control.b_type inside {I16, U16};

    partial_t partials[4];
    for (genvar group = 0; group < 4; group++) begin : g_group
        logic a_is_signed, b_is_signed;
        assign a_is_signed = control.a_type == I8 || control.a_type == I16 && group % 2 == 1;
        assign b_is_signed = control.b_type == I8 ||
            control.b_type == I16 && (a_is_wide ? group / 2 : group % 2) == 1;

        always_ff @(posedge clock)
            if (control.enable) begin
                automatic partial_t partial = 0;
                for (int i = 0; i < 4; i++) begin
                    automatic logic [7:0] left =
                        !b_is_wide ? a[4*i+group] : a_is_wide ? a[2*i+group%2] : a[2*i+group/2];
                    automatic logic [7:0] right = a_is_wide ? b[2*i+group/2] : b[4*i+group];
                    automatic logic signed [8:0] x = {left[7] && a_is_signed, left};
                    automatic logic signed [8:0] y = {right[7] && b_is_signed, right};
                    partial += partial_t'(x) * partial_t'(y);
                end
                partials[group] <= partial;
            end
    end

    logic [1:0] wide_operands;
    logic continues, accumulates;
    word_t addend, total, weighted[1:3];

    assign weighted[1] = word_t'(partials[1]) << (wide_operands == 0 ? 0 : 8);
    assign weighted[2] = word_t'(partials[2]) << (wide_operands == 2 ? 8 : 0);
    assign weighted[3] = word_t'(partials[3]) << 8 * wide_operands;
    assign sum = (continues ? total : addend) +
        word_t'(partials[0]) + weighted[1] + weighted[2] + weighted[3];

    always_ff @(posedge clock) begin
        accumulates <= control.enable;
        if (control.enable) begin
            wide_operands <= 2'(a_is_wide) + 2'(b_is_wide);
            continues <= control.start == FROM_SUM;
            addend <= control.start == FROM_REGISTER ? accumulator : 0;
        end
        if (accumulates) total <= sum;
    end
endmodule
