/* Each piece interpolates the function at Chebyshev's points, which is close to the best fit. On
 * the device the argument is scaled to fill a word, whose top bits then choose the piece. */
#include "compiler/arithmetic/curve.h"

#include <math.h>

enum {
    FRACTION_BITS = 27, /* the rest of a word choose one of CURVE_PIECES */
    CHECKS_PER_PIECE = 64,
};

static double argument_at(const Curve *curve, int piece, double fraction) {
    return curve->centre + curve->reach * (2 * (piece + fraction) / CURVE_PIECES - 1);
}

/* Newton's divided differences, multiplied out into powers of the fraction. */
static void fit_piece(const Curve *curve, CurveFunction *function, const void *user, int piece,
                      double *terms) {
    double points[CURVE_TERMS];
    for (int index = 0; index < CURVE_TERMS; index++) {
        points[index] = (1 - cos(G_PI * (index + 0.5) / CURVE_TERMS)) / 2;
        terms[index] = function(argument_at(curve, piece, points[index]), user);
    }
    for (int order = 1; order < CURVE_TERMS; order++)
        for (int index = CURVE_TERMS - 1; index >= order; index--)
            terms[index] =
                (terms[index] - terms[index - 1]) / (points[index] - points[index - order]);
    for (int point = CURVE_TERMS - 2; point >= 0; point--)
        for (int index = point; index < CURVE_TERMS - 1; index++)
            terms[index] -= points[point] * terms[index + 1];
}

double curve_fit(Curve *curve, CurveFunction *function, const void *user, double low, double high) {
    *curve = (Curve){.centre = (low + high) / 2, .reach = (high - low) / 2};
    double terms[CURVE_PIECES][CURVE_TERMS];
    double worst_error = 0;
    double greatest_sum = G_MINFLOAT;
    for (int piece = 0; piece < CURVE_PIECES; piece++) {
        double *term = terms[piece];
        fit_piece(curve, function, user, piece, term);
        greatest_sum =
            fmax(greatest_sum, fabs(term[0]) + fabs(term[1]) + fabs(term[2]) + fabs(term[3]));
        for (int check = 0; check <= CHECKS_PER_PIECE; check++) {
            double at = (double)check / CHECKS_PER_PIECE;
            double fitted = term[0] + at * (term[1] + at * (term[2] + at * term[3]));
            double error = fabs(fitted - function(argument_at(curve, piece, at), user));
            if (!isfinite(error))
                return INFINITY;
            worst_error = fmax(worst_error, error);
        }
    }
    curve->scale = exp2(ceil(log2(greatest_sum)) - FRACTION_BITS);
    curve->bound = (int32_t)(greatest_sum / curve->scale) + CURVE_TERMS;
    for (int piece = 0; piece < CURVE_PIECES; piece++)
        for (int index = 0; index < CURVE_TERMS; index++)
            curve->coefficients[piece][index] = (int32_t)lround(terms[piece][index] / curve->scale);
    return worst_error;
}

Fixed curve_evaluate(Alu *alu, const Curve *curve, Fixed x) {
    Fixed centred = fixed_affine(x, 1, -curve->centre);
    Value position = fixed_at_scale(alu, centred, ldexp(curve->reach, -31)).value;
    Value piece = alu_with(alu, ISA_VSRA, position, FRACTION_BITS);
    Value fraction = alu_with(alu, ISA_VAND, position, (1 << FRACTION_BITS) - 1);
    Value terms[CURVE_TERMS];
    alu->look_up(alu, curve, piece, terms);
    Value sum = terms[CURVE_TERMS - 1];
    for (int index = CURVE_TERMS - 2; index >= 0; index--) {
        sum = alu_shifted(alu, ISA_VFMUL, sum, fraction, FRACTION_BITS);
        sum = alu_binary(alu, ISA_VADD, sum, terms[index]);
    }
    return (Fixed){sum, curve->scale, 0, -curve->bound, curve->bound};
}
