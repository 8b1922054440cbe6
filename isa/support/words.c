/* Suggestions for misspelt names, by edit distance. */
#include "isa/support/words.h"

enum { MAX_COMPARED_BYTES = 63 };

/* How many letters must be added, dropped or changed to make one word the other, case aside. */
static int distance(const char *first, const char *second) {
    int length = (int)strnlen(second, MAX_COMPARED_BYTES);
    int row[MAX_COMPARED_BYTES + 1] = {0};
    for (int j = 0; j <= length; j++)
        row[j] = j;
    for (int i = 0; i < MAX_COMPARED_BYTES && first[i]; i++) {
        int diagonal = row[0]++;
        for (int j = 0; j < length; j++) {
            int changed = diagonal + (g_ascii_tolower(first[i]) != g_ascii_tolower(second[j]));
            int added = MIN(row[j], row[j + 1]) + 1;
            diagonal = row[j + 1];
            row[j + 1] = MIN(changed, added);
        }
    }
    return row[length];
}

const char *words_nearest(const char *word, const char *const *names) {
    const char *nearest = NULL;
    int least = INT_MAX;
    for (size_t length = strlen(word); *names; names++) {
        /* A name cut short is nearer than its missing letters say. */
        bool cut_short = length > 2 && g_ascii_strncasecmp(word, *names, length) == 0;
        int changes = distance(word, *names);
        int score = cut_short ? MIN(2 * changes, 3) : 2 * changes;
        if (score < least) {
            least = score;
            nearest = *names;
        }
    }
    return nearest;
}
