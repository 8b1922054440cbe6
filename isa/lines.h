/* UTF-8 text a line at a time, whatever its line endings, and without its byte-order mark. */
#ifndef ISA_LINES_H
#define ISA_LINES_H

#include <gpnpu/base.h>

/* A place in a text that it does not own. A copy reads on from the same place. */
typedef struct {
    const char *text;
    size_t size, offset;
    int number; /* of the line that was read last, from 1 */
} Lines;

/* Refuses what is not text. `origin` names it in the message. */
bool lines_open(Lines *lines, const char *text, size_t size, const char *origin, GError **error);
/* The next line without its ending, or NULL after the last. The caller frees it. */
char *lines_next(Lines *lines);
/* Whether the text has more than `most` lines. */
bool lines_exceed(Lines lines, int most);

#endif
