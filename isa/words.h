/* Small helpers for text that people write. */
#ifndef ISA_WORDS_H
#define ISA_WORDS_H

#include <gpnpu/base.h>

/* The one of `names`, which end with NULL, that `word` is most likely a misspelling of. NULL only
 * where there are none. */
const char *words_nearest(const char *word, const char *const *names);

/* Splits UTF-8 text into lines, whatever their endings, without a byte-order mark. */
char **words_lines(const char *text, size_t size, const char *origin, GError **error);

#endif
