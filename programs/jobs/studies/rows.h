/* Splits text into rows of cells, in place, so that the cells last as long as the text. */
#ifndef GPNPU_JOBS_ROWS_H
#define GPNPU_JOBS_ROWS_H

#include <gpnpu/base.h>

enum { ROWS_MOST_BYTES = 256 << 20, ROWS_MOST_CELLS = 64 };

/* As a separator: any run of spaces, commas and semicolons. There are no empty cells then, and #
 * starts a comment. */
enum { ROWS_WORDS = 0 };

typedef struct {
    const char *origin; /* for its user's messages */
    char *rest;         /* of the text, which is as gpnpu_text_load gives it */
    char separator;     /* of a CSV file, or ROWS_WORDS */
    int lines_passed;

    int line, count; /* of the current row */
    char *cells[ROWS_MOST_CELLS];
} Rows;

/* Moves to the next row that is not blank, or returns false. Cells lose their double quotes, and
 * the spaces about them. */
bool rows_next(Rows *rows);

/* The tab, semicolon or comma that most of the first lines have, or else ROWS_WORDS. */
char rows_find_separator(const char *text);

/* Whether `cell` is one of the words of `choices`, which is written "a|b|c", in either letter case.
 */
bool rows_says(const char *cell, const char *choices);
/* Whether all of `cell` is a number, which may be infinite or NaN. */
bool rows_number(const char *cell, double *number);

/* Fails with "ORIGIN: line N: cause". */
bool rows_refuse(const char *origin, int line, GError **error, const char *format, ...)
    G_GNUC_PRINTF(4, 5);

#endif
