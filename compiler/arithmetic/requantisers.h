/* How the sums of a conv or matmul become its results.
 *
 * Sums of products wrap, and an i32 input is multiplied in digits whose sums are then joined. The
 * greatest of a pool is kept. All else that is fused behind folds into requantisers, in this order:
 * one for each member that must be prepared, before they are combined; one that settles ties, if
 * the node has tie bits; and the last, which clamps. */
#ifndef COMPILER_ARITHMETIC_REQUANTISERS_H
#define COMPILER_ARITHMETIC_REQUANTISERS_H

#include "compiler/arithmetic/arithmetic.h"

enum {
    PRODUCT_MAX_REQUANTISERS = PRODUCT_MAX_MEMBERS + 1,
    /* The sum of an i32 input's products would not fit a word, so it loses its lowest bits. */
    DIGITS_DROPPED_BITS = 16,
};

typedef struct {
    const Node *node;
    GpnpuType weight_type;
    int digits; /* the parts, each as wide as a weight, in which an i32 input is read; else 1 */
    int members;
    bool squares; /* whether members combine by the sum of their squares, or else their maximum */
    /* All members are prepared to be squared, and all but the first to be compared. */
    int first_prepared;
    int square_shift; /* of the products that the squares are */
    bool settles_ties;
    int requantiser_count;
    int shift;                 /* of the last, in every row that loses nothing by it; or 0 */
    IsaRounding rounding;      /* of the last */
    Watch watch, member_watch; /* on the last, and on those that prepare */
} Epilogue;

Epilogue epilogue_of(const Arithmetic *arithmetic, const Node *node);
/* The row of the weights for a member of the result whose own row is `row`. The member with the
 * coarsest scale comes first. */
int64_t epilogue_member_row(const Epilogue *epilogue, int64_t row, int member);
void epilogue_requantisers(const Epilogue *epilogue, int64_t row, IsaRequantiser *requantisers);

/* How a MAC reads one digit of the input, counted from the lowest. */
GpnpuType epilogue_digit_type(const Epilogue *epilogue, int digit);
/* How a digit's sum joins that of the lower ones: if this is positive it is first shifted left by
 * so many bits, and otherwise they are shifted right. */
int epilogue_digit_shift(const Epilogue *epilogue, int digit);

/* A Rounding's `tie_bits`, for a product that rounds for a quantised model. */
int product_tie_bits(const Node *node);
/* The bits of fraction that a word can hold beside any value of a format of 8 or 16 bits. */
int requantiser_spare_bits(const GpnpuFormat *format);

#endif
