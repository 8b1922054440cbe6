/* The "did you mean" of a message about an unknown name. */
#ifndef ISA_WORDS_H
#define ISA_WORDS_H

#include <gpnpu/base.h>

/* The one of `names`, which end with NULL, that `word` is most likely a misspelling of. NULL only
 * where there are none. */
const char *words_nearest(const char *word, const char *const *names);

#endif
