// The microcode of vlog, vexp, vsin and vcos: the series of isa/arithmetic.h, in Q30, with one
// multiplication in each beat. All PEs share it.
//
// A term is floor((x * y + addend) / 2^shift), so the addend does the rounding and brings in the
// series' constant. Two roundings in a row become one where the second divides by a power of two.
package series_pkg;
    import core_pkg::*;
    import isa_pkg::*;
    import pipeline_pkg::*;
    import array_pkg::*;

    localparam int ONE = 1 << 30;
    localparam int HALF = ONE / 2;

    // constant + round(result * y)
    function automatic multiply_t times(y_source_e y, int constant);
        multiply_t term = '0;
        term.enable = 1;
        term.x = X_RESULT;
        term.y = y;
        term.addend = 72'(constant) << 30 | 72'(HALF);
        term.shift = 30;
        return term;
    endfunction

    function automatic multiply_t scaled(word_t factor, int constant);
        multiply_t term = times(Y_CONSTANT, constant);
        term.constant = 33'(factor);
        return term;
    endfunction

    // 1 + round(result * power) / 2^bits, with the division rounded towards zero.
    function automatic multiply_t times_power_over(int bits);
        multiply_t term = times(Y_POWER, 0);
        term.shift = 6'(30 + bits);
        term.addend |= 72'(ONE) << term.shift;
        term.negative_flips = ((1 << bits) - 1) << 30;
        return term;
    endfunction

    // The next two divide by a reciprocal that is rounded up. Their shifts make that exact for
    // every result that can arise.
    function automatic multiply_t by_reciprocal(int divisor, int shift);
        multiply_t term = scaled(word_t'(((64'd1 << shift) - 1) / 64'(divisor) + 1), 0);
        term.shift = 6'(shift);
        term.addend = 72'(ONE) << shift;
        return term;
    endfunction

    // 1 + result / divisor, where the result has the sign of the argument.
    function automatic multiply_t one_plus_part(int divisor);
        multiply_t term = by_reciprocal(divisor, 32);
        term.negative_flips = '1;
        return term;
    endfunction

    // 1 - result / divisor, where the result is not negative.
    function automatic multiply_t one_minus_part(int divisor, int shift);
        multiply_t term = by_reciprocal(divisor, shift);
        term.constant = -term.constant;
        term.addend |= (72'd1 << shift) - 1;
        return term;
    endfunction

    function automatic multiply_t exp_term(beat_t beat, logic [5:0] shift);
        multiply_t term;
        case (beat)
            0: term = scaled(744261118, 0);  // ln 2
            1: term = one_plus_part(8);
            2, 4, 6, 9: term = times(Y_POWER, 0);
            3: term = one_plus_part(7);
            5: term = one_plus_part(6);
            7: term = one_plus_part(5);
            8: term = times_power_over(2);
            10: term = one_plus_part(3);
            11: term = times_power_over(1);
            12: term = times(Y_POWER, ONE);
            13: begin  // two spare bits make the whole power a shift to the right
                term = scaled(4, 0);
                {term.addend, term.scale, term.shift} = {72'b0, SCALE_EXP, shift};
            end
            default: term = '0;
        endcase
        if (beat == 0) term.x = X_FRACTION;
        term.keep_power = beat == 1;
        return term;
    endfunction

    function automatic multiply_t sine_term(beat_t beat, x_source_e angle);
        multiply_t term;
        case (beat)
            0: term = scaled(1686629713, 0);  // pi / 2
            1: term = times(Y_X, 0);
            2: term = one_minus_part(15 * 14, 39);
            3, 5, 7, 9, 11, 13: term = times(Y_POWER, 0);
            4: term = one_minus_part(13 * 12, 39);
            6: term = one_minus_part(11 * 10, 36);
            8: term = one_minus_part(9 * 8, 36);
            10: term = one_minus_part(7 * 6, 36);
            12: term = one_minus_part(5 * 4, 36);
            14: term = one_minus_part(3 * 2, 34);
            15: term = times(Y_FACTOR, 0);
            default: term = '0;
        endcase
        if (beat == 0) term.x = angle;
        term.keep_factor = beat == 1;
        term.keep_power = beat == 2;
        // The definition rounds magnitudes half up, so a negative angle rounds half down.
        if (beat inside {0, 15}) term.negative_flips = ONE - 1;
        term.rounding = DOWN;
        return term;
    endfunction

    // These follow the division that gives the ratio.
    function automatic multiply_t log_term(beat_t beat);
        multiply_t term;
        beat_t number = beat - beat_t'(DIVIDE_BEATS);
        case (number)
            0: term = times(Y_X, 0);
            1: term = scaled(ONE / 9, ONE / 7);
            2: term = times(Y_POWER, ONE / 5);
            3: term = times(Y_POWER, ONE / 3);
            4: term = times(Y_POWER, ONE);
            5: term = times(Y_FACTOR, 0);
            6: begin  // by 2 / ln 2, and to Q24
                term = scaled(32'd3098164009, 0);
                {term.scale, term.shift} = {SCALE_LOG, 6'd36};
            end
            default: term = '0;
        endcase
        if (number == 0) term.x = X_QUOTIENT;
        term.keep_factor = number == 0;
        term.keep_power = number == 1;
        return term;
    endfunction

    function automatic multiply_t series_term(opcode_e opcode, beat_t beat, logic [5:0] shift);
        case (opcode)
            OP_VLOG: return log_term(beat);
            OP_VEXP: return exp_term(beat, shift);
            default: return sine_term(beat, opcode == OP_VSIN ? X_SINE_ANGLE : X_COSINE_ANGLE);
        endcase
    endfunction

    // Two more beats take it through the multiplier's other stages.
    function automatic beat_t last_term(opcode_e opcode);
        return opcode == OP_VLOG ? beat_t'(DIVIDE_BEATS + 6) : opcode == OP_VEXP ? 13 : 15;
    endfunction
endpackage
