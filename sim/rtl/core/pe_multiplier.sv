// A PE's wide multiplier: the first stage chooses its operands, the second multiplies and adds, and
// the third shifts, rounds, adds and clamps. A series feeds the second stage straight back.
module pe_multiplier
    import core_pkg::*, array_pkg::*;
(
    input logic clock,
    input multiply_t control,  // of the first stage
    input word_t a, b,
    input quad_t record,  // of vrq: bias, multiplier, shift and offset
    input word_t quotient,
    input logic [4:0] exponent,
    input bounds_t bounds,  // of the third stage
    output word_t result
);
    typedef logic signed [32:0] factor_t;

    typedef struct packed {
        logic [5:0] shift;
        word_t offset;
        rounding_e rounding;
    } scaling_t;

    logic multiplies;
    factor_t x, y;
    logic [71:0] addend, product;
    logic signed [63:0] exact;
    scaling_t scaling[2:3];  // by stage

    // What a series keeps.
    factor_t power, factor;
    logic negative;  // its argument
    logic signed [9:0] whole;  // part of vexp's argument

    // The first stage.

    word_t angle;
    factor_t new_x, new_y;
    logic is_negative;
    logic signed [9:0] down;

    assign angle = {b[31:30] + 2'(control.x == X_COSINE_ANGLE), b[29:0]};
    assign is_negative =
        control.x == X_RESULT ? negative : control.x == X_FRACTION ? b[23] : angle[31];
    assign down = 10'd32 - 10'(control.shift) - whole;

    always_comb begin
        case (control.x)
            X_BIASED: new_x = factor_t'($signed(a + record[0]));
            X_QUOTIENT: new_x = factor_t'($signed(quotient));
            X_FRACTION: new_x = factor_t'($signed({b[23:0], 6'b0}));
            X_SINE_ANGLE, X_COSINE_ANGLE:  // one within a quarter turn that has the same sine
            new_x = factor_t'($signed(angle[31] == angle[30] ? angle : 32'h80000000 - angle));
            default: new_x = factor_t'($signed(a));
        endcase
        if (control.x == X_RESULT)
            case (scaling[2].shift)  // those that series_pkg uses
                31: new_x = product[31+:33];
                32: new_x = product[32+:33];
                34: new_x = product[34+:33];
                36: new_x = product[36+:33];
                39: new_x = product[39+:33];
                default: new_x = product[30+:33];
            endcase
        case (control.y)
            Y_RECORD: new_y = factor_t'($signed(record[1]));
            Y_CONSTANT: new_y = control.constant;
            Y_X: new_y = new_x;
            Y_POWER: new_y = power;
            Y_FACTOR: new_y = factor;
            default: new_y = factor_t'($signed(b));
        endcase
    end

    always_ff @(posedge clock) begin
        multiplies <= control.enable;
        if (control.enable) begin
            x <= new_x;
            y <= new_y;
            addend <= control.addend ^ (is_negative ? 72'(control.negative_flips) : 0);
            negative <= is_negative;
            if (control.keep_power) power <= new_x;
            if (control.keep_factor) factor <= new_x;
            if (control.x == X_FRACTION) whole <= 10'($signed(b[31:24])) + 10'(b[23]);

            scaling[2] <= '{shift: control.shift, offset: 0, rounding: control.rounding};
            case (control.scale)
                SCALE_RECORD: {scaling[2].shift, scaling[2].offset} <= {6'(record[2]), record[3]};
                SCALE_EXP: scaling[2].shift <= down < 0 ? 0 : down > 63 ? 63 : 6'(down);
                SCALE_LOG: scaling[2].offset <= word_t'(exponent) << 24;
                default: ;
            endcase
        end
    end

    // The second.

    always_comb begin
        product = 0;
        if (multiplies) product = 72'(x) * 72'(y) + $signed(addend);
    end
    always_ff @(posedge clock) if (multiplies) {exact, scaling[3]} <= {product[63:0], scaling[2]};

    // The third.

    logic signed [63:0] floor;
    logic signed [34:0] unclamped;
    logic [63:0] dropped;  // a bit for each that the shift drops
    logic half, more, is_huge, rounds_up, too_low, too_high;

    assign floor = exact >>> scaling[3].shift;
    assign dropped = ~(64'hffffffffffffffff << scaling[3].shift);
    assign half = (exact & dropped & ~(dropped >> 1)) != 0;
    assign more = (exact & dropped >> 1) != 0;
    assign rounds_up = half && (scaling[3].rounding == HALF_UP ||
                                scaling[3].rounding == HALF_TO_EVEN && (more || floor[0]));
    assign unclamped = 35'(floor) + 35'($signed(scaling[3].offset)) + 35'(rounds_up);

    assign is_huge = floor[63:33] != {31{exact[63]}};
    assign too_low = is_huge ? exact[63] : unclamped < 35'($signed(bounds.low));
    assign too_high = is_huge ? !exact[63] : unclamped > 35'($signed(bounds.high));

    // Where the bounds cross, the high one wins.
    always_comb
        if (bounds.wraps) result = word_t'(exact);
        else if (too_high || $signed(bounds.low) > $signed(bounds.high)) result = bounds.high;
        else result = too_low ? bounds.low : word_t'(unclamped);
endmodule
