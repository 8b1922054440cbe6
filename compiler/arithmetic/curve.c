/* Evaluates a curve. curve_fit.c makes them. */
#include "compiler/arithmetic/curve.h"

int curve_bytes(const Curve *curve) {
    return table_bytes(&curve->cells) + table_bytes(&curve->pieces);
}

Fixed curve_argument(Alu *alu, const Curve *curve, Fixed x) {
    if (!curve->zoom.multiplier)
        return x;
    x = fixed_without_offset(alu, fixed_affine(x, 1, -curve->centre));
    return fixed_affine(x, 1, curve->centre);
}

static Value piece_of(Alu *alu, const Curve *curve, Value word) {
    if (curve->zoom.multiplier)
        word = alu_shifted(alu, ISA_VFMUL, word, value_constant(curve->zoom.multiplier),
                           curve->zoom.shift);
    if (curve->cell_shift)
        word = alu_with(alu, ISA_VSRA, word, curve->cell_shift);
    Value offset = alu->look_up(alu, &curve->cells, word);
    if (curve->piece_shift)
        offset = alu_with(alu, ISA_VSLL, offset, curve->piece_shift);
    return alu->look_up(alu, &curve->pieces, offset);
}

static Value line_at(Alu *alu, const Curve *curve, Value piece, Value word) {
    const GpnpuFormat *format = &curve->format;
    if (!curve->stores)
        return alu->requantise_by(alu, word, piece, (IsaRounding){INT32_MIN, INT32_MAX, false},
                                  UNWATCHED);
    return alu->requantise_by(
        alu, word, piece, (IsaRounding){format->low, format->high, false},
        subject_watch(alu->subject, format->scale, format->low, format->high));
}

static Value polynomial_at(Alu *alu, const Curve *curve, Value piece, Value word) {
    Value sum = value_part(piece, curve->degree);
    for (int term = curve->degree - 1; term >= 0; term--) {
        sum = alu_shifted(alu, ISA_VFMUL, sum, word, curve->term_shift);
        sum = alu_binary(alu, ISA_VADD, sum, value_part(piece, term));
    }
    return sum;
}

Fixed curve_evaluate(Alu *alu, const Curve *curve, Fixed x) {
    Value word = curve_argument(alu, curve, x).value;
    Value piece = piece_of(alu, curve, word);
    return fixed_stored((curve->degree == 1 ? line_at : polynomial_at)(alu, curve, piece, word),
                        &curve->format);
}
