/* How a tree of maps becomes the words to store. Mostly that is its expression, operation by
 * operation, with curves for its costly parts. A function of one 8-bit tensor may be a table. */
#ifndef COMPILER_ARITHMETIC_FORMULA_H
#define COMPILER_ARITHMETIC_FORMULA_H

#include "compiler/arithmetic/expression.h"

enum { TABLE_ENTRIES = 256, FORMULA_MAX_TABLES = EXPRESSION_MAX_SHORTCUTS * CURVE_TABLES };

typedef struct {
    Expression expression;
    /* Of 8 bits, where a quantised model's floats round some result the other way than the
     * expression does: the words that they give. Otherwise NULL. */
    int32_t *table;
} Formula;

/* `nodes` are a tree. Where that ends in a reduction, the formula is of the reduction's input. */
Formula formula_new(const Arithmetic *arithmetic, Node *const *nodes, int count);
void formula_clear(Formula *formula);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Formula, formula_clear)

/* Lists the tables that formula_word looks up, and returns how many. They take at most 1 kB. */
int formula_tables(const Formula *formula, const Table *tables[FORMULA_MAX_TABLES]);
/* The word to store, given that of each leaf. The formula has no table. */
Value formula_word(Alu *alu, const Formula *formula, const Value *leaves);

/* Whether it is a function of one 8-bit tensor, and the word of that which entry 0 stands for. */
bool formula_suits_table(const Formula *formula);
int32_t formula_first_entry(const Formula *formula);

/* What one operation clamped when a table was made. */
typedef struct {
    Watch watch;
    double excesses[TABLE_ENTRIES];
} TableSaturation;

/* Fills in every result, and returns an array of TableSaturation. */
GArray *formula_tabulate(const Formula *formula, int32_t words[TABLE_ENTRIES]);

#endif
