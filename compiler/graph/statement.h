/* One line of the IR's text form, cut into words, with readers for its KEY=VALUE attributes.
 *
 * The first problem sticks: after it the readers do nothing, so a caller reads all that it wants
 * and looks at `problem` once. A reader leaves its result alone where the key is absent. */
#ifndef COMPILER_GRAPH_STATEMENT_H
#define COMPILER_GRAPH_STATEMENT_H

#include <gpnpu/base.h>

typedef struct {
    GPtrArray *words;       /* those without a key, in order; they point into the line */
    GHashTable *attributes; /* those not read yet */
    char *problem;
} Statement;

/* Cuts `line` up in place, and drops its comment. */
void statement_init(Statement *statement, char *line);
void statement_clear(Statement *statement);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Statement, statement_clear)

/* Records the problem, unless there is one already, and returns NULL. */
void *statement_fail(Statement *statement, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Fails where an attribute has not been read. */
void statement_finish(Statement *statement);

/* Removes the first word, or returns "" where there is none. */
const char *statement_next_word(Statement *statement);
/* Removes an attribute, or returns NULL. */
const char *statement_take(Statement *statement, const char *key);
/* Exactly `count` of them, none further from 0 than 2^32. */
void statement_integers(Statement *statement, const char *key, int64_t *values, int count);
void statement_numbers(Statement *statement, const char *key, double *values, int64_t count);
void statement_float(Statement *statement, const char *key, float *value);
bool statement_flag(Statement *statement, const char *key);
/* Returns whether the key is there. */
bool statement_type(Statement *statement, const char *key, GpnpuType *type);

void statement_parse_shape(Statement *statement, const char *text, GpnpuShape *shape);
/* `count` values from a list, one number for all, "random" or "random(LOW,HIGH)". The caller frees
 * them. Returns NULL where `text` is. */
float *statement_parse_values(Statement *statement, const char *text, int64_t count, guint32 seed);

#endif
