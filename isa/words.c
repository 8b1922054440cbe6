/* Misspellings and line endings: see isa/words.h. */
#include "isa/words.h"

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

char **words_lines(const char *text, size_t size, const char *origin, GError **error) {
    if (size && memchr(text, 0, size)) {
        gpnpu_fail(error, GPNPU_ERROR_INPUT, "%s: is binary or UTF-16, not UTF-8 text", origin);
        return NULL;
    }
    size_t start = size >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    GPtrArray *lines = g_ptr_array_new();
    while (start < size) {
        size_t end = start;
        while (end < size && text[end] != '\n' && text[end] != '\r')
            end++;
        g_ptr_array_add(lines, g_strndup(text + start, end - start));
        start = end + (end + 1 < size && text[end] == '\r' && text[end + 1] == '\n' ? 2 : 1);
    }
    g_ptr_array_add(lines, NULL);
    return (char **)g_ptr_array_free(lines, FALSE);
}
